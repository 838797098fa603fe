//! A pool's or a pod's name, as it is typed.

/// Also takes `pod/NAME`, as `kubectl get -o name` prints it.
pub fn name(text: &str) -> Result<String, &'static str> {
    let (kind, name) = text.trim().split_once('/').unwrap_or(("pod", text.trim()));
    match kind {
        _ if name.is_empty() => Err("the name is empty"),
        "pod"
        | "pods"
        | "po"
        | "pool"
        | "pools"
        | "warmpool"
        | "warmpools"
        | "wp"
        | "warmpool.warmpod.dev" => Ok(name.into()),
        _ => Err("give the name alone, and the namespace with -n"),
    }
}
