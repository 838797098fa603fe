//! `make omitted-steps`: shows that the test of leftovers notices when a step of the reset is left out, and that the
//! agent's census does too. The agent is a build that leaves out the steps named in $WARMPOD_OMIT.

use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use warmpod_tests::tenants::{self, Kind, Succession, Tally, tenants_pool};
use warmpod_tests::{Stack, binary, cluster, seconds};

pub const AGENT_IMAGE: &str = "local.test/warmpod-agent-omitting:1";

/// Each step, with a kind that only it undoes.
const STEPS: [(&str, &str); 7] = [
    ("connections", "watch-stream"),
    ("processes", "daemon"),
    ("sockets", "closed-tunnel"),
    ("folders", "files"),
    ("devices", "termination-log"),
    ("settings", "io-priority"),
    ("streams", "log-pipe-size"),
];

/// One lease leaves the kind, and the next looks.
async fn try_without(stack: &Stack, steps: &[&str], kind: &str) -> Tally {
    let pool = format!("{}-{kind}", steps.join("-"));
    let spec = tenants_pool(json!([{"name": "WARMPOD_OMIT", "value": steps.join(",")}]));
    let mut succession = Succession::new(stack, &pool, spec).await;
    succession.patience = seconds(5);
    let mut random = StdRng::seed_from_u64(tenants::seed());
    succession.lease(&[Kind::named(kind)], &mut random).await;
    let tally = succession.lease(&[], &mut random).await;
    stack.kubernetes.delete(&format!("warmpools/{pool}")).await;
    tally
}

fn print(what: &str, tally: &Tally) {
    let outcome = match (tally.retired.keys().next(), tally.findings.first()) {
        (Some(cause), _) => format!("retired, {cause}"),
        (None, Some(finding)) => format!("FOUND: {finding}"),
        (None, None) => "used again, and nothing found".into(),
    };
    println!("    {what:<28}{}", outcome.chars().take(130).collect::<String>());
}

pub async fn measure(stack: &Stack) -> bool {
    cluster::run(cluster::SCRIPT, &["program-image", AGENT_IMAGE, &binary("omit-steps/warmpod-agent")]);
    let mut is_noticed = true;
    for (step, kind) in STEPS {
        println!("  {step}, after a lease that left {kind}");
        let omissions: [&[&str]; 3] = [&["census"], &[step, "census"], &[step]];
        let tallies = join_all(omissions.map(|steps| try_without(stack, steps, kind))).await;
        let [with_the_step, unchecked, checked] = &tallies[..] else { unreachable!("three were tried") };
        print("without the census", with_the_step);
        print("without it and the census", unchecked);
        print("without it", checked);
        is_noticed &= with_the_step.reuses == 1 && with_the_step.findings.is_empty();
        is_noticed &= !unchecked.findings.is_empty() && !checked.retired.is_empty();
    }
    println!("  census, after a lease that left niceness");
    let unchecked = try_without(stack, &["census"], "niceness").await;
    print("without it", &unchecked);
    is_noticed && !unchecked.findings.is_empty()
}
