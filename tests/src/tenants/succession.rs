//! One lease after another, in a pool of one pod.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::Rng;
use serde_json::{Value, json};
use warmpod_agent_client::Agent;
use warmpod_client::{Acquire, Lease};

use super::calls::{Holder, SERVERS};
use super::kinds::{Kind, Outcome};
use crate::pools::pod_of;
use crate::{PATIENCE, Stack};

/// A thorough look costs several leases' time.
const LEASES_PER_THOROUGH_LOOK: u64 = 50;

/// What came of the leases.
#[derive(Debug, Default)]
pub struct Tally {
    pub leases: u64,
    /// Leases of a pod that had had one.
    pub reuses: u64,
    /// How many pods were retired, by cause.
    pub retired: BTreeMap<String, u64>,
    /// How often each kind was left.
    pub left: BTreeMap<&'static str, u64>,
    /// What a lease saw of an earlier one.
    pub findings: Vec<String>,
    /// Pods that were retired although they could be cleaned, or used again although they could not, and
    /// kinds that their own lease did not see as it should.
    pub wrong_outcomes: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, other: Tally) {
        self.leases += other.leases;
        self.reuses += other.reuses;
        other.retired.into_iter().for_each(|(cause, count)| *self.retired.entry(cause).or_default() += count);
        other.left.into_iter().for_each(|(kind, count)| *self.left.entry(kind).or_default() += count);
        self.findings.extend(other.findings);
        self.wrong_outcomes.extend(other.wrong_outcomes);
    }
}

/// The leases of a pool from [`tenants_pool`](super::tenants_pool), which nobody else uses.
pub struct Succession<'a> {
    stack: &'a Stack,
    pool: String,
    /// How long an earlier holder's connection may take to turn out closed.
    pub patience: Duration,
    /// Whether a lease that has left something must then see it itself, which shows that a look can.
    pub checks_itself: bool,
    /// What the first lease of the current pod saw.
    when_new: BTreeSet<String>,
    earlier: Option<Earlier>,
    count: u64,
}

struct Earlier {
    pod: String,
    seed: u64,
    kinds: Vec<&'static Kind>,
    holder: Holder,
    /// When the program was at work, in its own words.
    span: String,
}

impl Earlier {
    fn story(&self) -> String {
        let names: Vec<_> = self.kinds.iter().map(|kind| &kind.name).collect();
        format!("in {}, after {names:?} from the seed {}", self.pod, self.seed)
    }

    fn outcome(&self) -> Outcome {
        self.kinds.iter().map(|kind| kind.outcome).max().unwrap_or(Outcome::Futile)
    }
}

impl<'a> Succession<'a> {
    pub async fn new(stack: &'a Stack, pool: &str, spec: Value) -> Succession<'a> {
        stack.apply(pool, spec).await;
        let (pool, when_new) = (pool.into(), BTreeSet::new());
        Succession {
            stack,
            pool,
            patience: PATIENCE,
            checks_itself: false,
            when_new,
            earlier: None,
            count: 0,
        }
    }

    /// Acquires, looks for what the lease before left, leaves these kinds, and releases.
    pub async fn lease(&mut self, kinds: &[&'static Kind], random: &mut impl Rng) -> Tally {
        let has = |name: &str| kinds.iter().any(|kind| kind.name == name);
        let seed: u64 = random.random();
        let mark = format!("left_{seed:016x}");
        let variables = if has("variables") { json!({&mark: "a secret"}) } else { json!({}) };
        let acquire = Acquire::default().wait(PATIENCE).payload(json!({"env": variables}).to_string());
        let lease = self.stack.client.acquire(&self.pool, acquire).await.expect("a pod is granted");
        let (mut holder, agent) =
            (Holder::new(&lease, &mark), Agent::direct(&lease).expect("it has an agent"));
        self.count += 1;

        let mut tally = Tally { leases: 1, ..Tally::default() };
        tally.left.extend(kinds.iter().map(|kind| (kind.name.as_str(), 1)));
        let mut names: Vec<_> =
            kinds.iter().filter(|it| it.is_the_programs).map(|it| it.name.as_str()).collect();
        names.extend(SERVERS.iter().filter(|(kind, _)| has(kind)).map(|(_, server)| *server));
        let visit = match self.judge_outcome(&lease, &mut tally).await {
            Some(earlier) => {
                let story = earlier.story();
                let is_thorough = self.checks_itself
                    || self.count.is_multiple_of(LEASES_PER_THOROUGH_LOOK)
                    || earlier.kinds.iter().any(|kind| kind.is_rare);
                let mut findings = holder.look(earlier.holder, &variables, self.patience).await;
                let visit = Visit::make(&agent, seed, &earlier.span, is_thorough, &names).await;
                findings.extend(visit.differences(&self.when_new));
                tally.findings.extend(findings.iter().map(|finding| format!("{finding}; {story}")));
                visit
            }
            None => {
                let visit = Visit::make(&agent, seed, "0 0", true, &names).await;
                self.when_new.clone_from(&visit.sights);
                visit
            }
        };
        // Or every later lease would find the same.
        if !tally.findings.is_empty() {
            self.stack.client.discard(&lease.id).await.expect("the lease is discarded");
            return tally;
        }
        let span = visit.span.unwrap_or_else(|error| panic!("{error}among {names:?}, from the seed {seed}"));

        if self.checks_itself
            && let [kind] = kinds
            && kind.is_the_programs
            && kind.outcome != Outcome::Either
        {
            let seen = Visit::make(&agent, seed, &span, true, &[]).await.differences(&self.when_new);
            if seen.is_empty() != (kind.outcome == Outcome::Futile) {
                tally.wrong_outcomes.push(format!("{} shows as {seen:?} in its own lease", kind.name));
            }
        }
        for kind in kinds.iter().filter(|kind| !kind.is_the_programs) {
            holder.leave(&kind.name).await;
        }
        self.stack.client.release(&lease.id).await.expect("the lease is released");
        self.earlier = Some(Earlier { pod: pod_of(&lease).into(), seed, kinds: kinds.into(), holder, span });
        tally
    }

    /// Notes what became of the earlier lease's pod, and returns that lease if this one has the same.
    async fn judge_outcome(&mut self, lease: &Lease, tally: &mut Tally) -> Option<Earlier> {
        let earlier = self.earlier.take()?;
        if earlier.pod == pod_of(lease) {
            tally.reuses += 1;
            if earlier.outcome() == Outcome::Retired {
                tally.wrong_outcomes.push(format!("used again {}", earlier.story()));
            }
            return Some(earlier);
        }
        let retirement = self.stack.event(&earlier.pod, "Retired").await;
        let cause = format!("{}: {}", retirement.reason, retirement.message);
        if earlier.outcome() <= Outcome::Undone || retirement.reason != "NotClean" {
            tally.wrong_outcomes.push(format!("retired ({cause}) {}", earlier.story()));
        }
        tally.retired.insert(cause, 1);
        None
    }
}

/// One run of the program.
struct Visit {
    sights: BTreeSet<String>,
    /// Or why it has failed.
    span: Result<String, String>,
}

impl Visit {
    async fn make(agent: &Agent, seed: u64, earlier: &str, is_thorough: bool, kinds: &[&str]) -> Visit {
        let care = if is_thorough { "thorough" } else { "quick" };
        let words = format!("warmpod-tenant visit {seed} {earlier} {care} {}", kinds.join(" "));
        let output = agent.run(words.split_whitespace()).await.expect("the program runs");
        let text = String::from_utf8_lossy(&output.stdout);
        let errors = format!("exit code {}: {}", output.exit_code, String::from_utf8_lossy(&output.stderr));
        let (sights, span) = text.split_once("\n\n").unwrap_or_else(|| panic!("it cannot look: {errors}"));
        let span = if output.exit_code == 0 { Ok(span.trim().into()) } else { Err(errors) };
        Visit { sights: sights.lines().map(String::from).collect(), span }
    }

    fn differences(&self, when_new: &BTreeSet<String>) -> Vec<String> {
        let added = self.sights.difference(when_new).map(|line| format!("it sees {line}"));
        added.chain(when_new.difference(&self.sights).map(|line| format!("it misses {line}"))).collect()
    }
}
