//! The pool that the program in `tests/tenant` expects.

use std::sync::Once;

use serde_json::{Value, json};

use crate::pools::recycling_pool;
use crate::{binary, cluster};

const IMAGE: &str = "local.test/warmpod-tenant:1";

/// One pod, with a volume in memory, one that an init container seeds, a command, and these variables.
pub fn tenants_pool(variables: Value) -> Value {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        drop(cluster::run(cluster::SCRIPT, &["program-image", IMAGE, &binary("warmpod-tenant")]))
    });

    let mut pool = recycling_pool(IMAGE, json!({"command": ["warmpod-tenant", "idle"], "env": variables}));
    let pod = &mut pool["template"]["spec"];
    let push = |list: &mut Value, item| list.as_array_mut().expect("it is a list").push(item);
    for (name, medium) in [("work", ""), ("memory", "Memory")] {
        push(&mut pod["volumes"], json!({"name": name, "emptyDir": {"medium": medium, "sizeLimit": "64Mi"}}));
        push(
            &mut pod["containers"][0]["volumeMounts"],
            json!({"name": name, "mountPath": format!("/{name}")}),
        );
    }
    let mut seeder = pod["containers"][0].clone();
    (seeder["name"], seeder["command"]) = (json!("seeder"), json!(["warmpod-tenant", "seed"]));
    pod["initContainers"] = json!([seeder]);
    pool
}
