/// Whether Kubernetes could have given this as the name of a namespace, a pool or a pod, or as a UID.
pub fn is_name(text: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= 253
        && text.bytes().next().is_some_and(plain)
        && text.bytes().all(|byte| plain(byte) || b"-.".contains(&byte))
}

/// The namespaces to serve, from a flag's values or else a variable's. One empty name stands for all.
pub fn scopes(flags: Vec<String>, variable: Option<String>) -> Result<Vec<String>, String> {
    let lists = if flags.is_empty() { Vec::from_iter(variable) } else { flags };
    let names = lists.iter().flat_map(|names| names.split([',', ' '])).filter(|name| !name.is_empty());
    let mut scopes = Vec::from_iter(names.map(String::from));
    if let Some(name) = scopes.iter().find(|name| !is_name(name)) {
        return Err(format!("--namespace: {name:?} is not a namespace's name"));
    }
    scopes.sort();
    scopes.dedup();
    Ok(if scopes.is_empty() { vec![String::new()] } else { scopes })
}

/// A pod's name: its pool's, cut short enough for a host name and a census, and a random suffix.
pub fn pod_name(pool: &str, mut random: u64) -> String {
    // Without vowels, so that no suffix spells a word.
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let stem: String = pool.chars().take(40).map(|c| if c == '.' { '-' } else { c }).collect();
    let mut name = format!("{}-", stem.trim_end_matches('-'));
    for _ in 0..8 {
        name.push(LETTERS[(random % LETTERS.len() as u64) as usize].into());
        random /= LETTERS.len() as u64;
    }
    name
}
