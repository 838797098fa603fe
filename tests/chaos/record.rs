//! What was done and seen during a round. It holds no judgement: that is the checker's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use crate::schedule::{Adapter, Kind, Mishap, Part, ResetStep};

/// The time since the round began, by one monotonic clock.
pub type At = Duration;

#[derive(Default)]
pub struct Record {
    pub tenures: Vec<Tenure>,
    /// The pod of each lease that is still in a caller's hands, and so has no tenure here yet.
    pub in_hand: HashMap<String, String>,
    pub batches: Vec<Batch>,
    /// How often each error was seen, by its reason.
    pub errors: BTreeMap<&'static str, usize>,
    pub slowest_call: Duration,
    /// To the gateway and the function runner.
    pub calls: Vec<Call>,
    /// Their replicas that served no call once the faults had stopped.
    pub unrecovered: Vec<String>,
    pub claims: Vec<Claim>,
    pub faults: Vec<Fault>,
    pub drills: Vec<Drill>,
    pub reset_drills: Vec<ResetDrill>,
    /// From Kubernetes, by name.
    pub pods: HashMap<String, PodLife>,
    /// Pods that the round deleted itself, as an operator would.
    pub removed: HashSet<String>,
    /// From Postgres, by lease. It is read before each loss of the database, and at the end.
    pub stored: HashMap<String, StoredLease>,
    /// Pods that were retired for not answering, also from Postgres.
    pub condemned: HashSet<String>,
    /// One for each time that Postgres was read, in the order of the pods and then of their events.
    pub histories: Vec<Vec<Turn>>,
    /// The pods that were being reset the last time.
    pub resetting: Vec<String>,
    /// What was amiss when the pools should have converged.
    pub leftovers: Vec<String>,
    pub length: Duration,
}

impl Record {
    pub fn single_use_leases(&self) -> usize {
        self.tenures.iter().filter(|tenure| tenure.slots.is_none()).count()
    }

    /// As the callers see it, so with the leases that the database has lost.
    pub fn held_pods(&self, now: At) -> HashSet<&str> {
        let abandoned = self.tenures.iter().filter(|tenure| tenure.until > now).map(|tenure| &tenure.pod);
        self.in_hand.values().chain(abandoned).map(String::as_str).collect()
    }

    pub fn recycled_leases(&self) -> impl Iterator<Item = &Tenure> {
        self.tenures.iter().filter(|tenure| tenure.mark.is_some())
    }

    /// How many leases came after another on a recycled pod.
    pub fn reuses(&self) -> usize {
        let pods = HashSet::<&String>::from_iter(self.recycled_leases().map(|tenure| &tenure.pod));
        self.recycled_leases().count() - pods.len()
    }

    pub fn low_priority_leases(&self) -> usize {
        self.tenures.iter().filter(|tenure| tenure.low_priority).count()
    }
}

/// One lease, as its holder saw it.
#[derive(Clone, Default)]
pub struct Tenure {
    pub id: String,
    pub holder: &'static str,
    pub pool: &'static str,
    pub max_per_caller: Option<usize>,
    pub low_priority: bool,
    pub pod: String,
    pub node: String,
    /// `None` for a single-use pod. A recycled one has one.
    pub slots: Option<usize>,
    /// On a recycled pod: the name of all that this lease leaves there.
    pub mark: Option<String>,
    /// When the first try of the acquire was sent, and when the reply came.
    pub asked: At,
    pub granted: At,
    /// Until then it had surely not expired, and no release had been sent.
    pub until: At,
    pub parting: Parting,
    /// A release was acknowledged.
    pub released: bool,
    pub sightings: Vec<(At, Sighting)>,
}

/// What a holder sent last, whether or not it arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Parting {
    #[default]
    Nothing,
    Release,
    Discard,
}

/// A grant, the end of a lease or a reset, in a recycled pod's history.
#[derive(Clone)]
pub struct Turn {
    pub pod: String,
    pub kind: String,
    pub lease: String,
}

/// A reset that was held at a step, and met a mishap there.
#[derive(Clone)]
pub struct ResetDrill {
    pub step: ResetStep,
    pub mishap: Mishap,
    pub pod: String,
    /// The pod was free while a reset of it was held.
    pub freed_early: bool,
    /// The next lease had the same pod.
    pub granted_again: bool,
}

/// One batch, as its holder saw it. Each of its leases also has a tenure.
#[derive(Clone, Default)]
pub struct Batch {
    pub key: String,
    pub count: usize,
    pub min: usize,
    pub leases: Vec<String>,
    /// Otherwise an earlier try made it, and the reply has only those of its leases that were still live.
    pub created: bool,
    /// When each repeat of the key was answered, and with which leases. A refusal for want of pods has none.
    pub repeats: Vec<(At, Vec<String>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    /// A Get, a Renew or a repeat of the key returned this live lease.
    Lease { id: String, pod: String },
    /// One of them said that the lease has ended, or does not exist.
    NoLease,
    /// This pod answered at the lease's address.
    Pod(String),
    /// The connection to that address was refused.
    Refused,
    /// The pod does not have the acquire's payload.
    NoPayload,
    /// What a search of a recycled pod found after the lease had left its own marks, each with where it was.
    Marks(Vec<(String, String)>),
    /// The marks among that pod's labels and annotations.
    Labels(Vec<String>),
    /// The agent's answer to the token of the pod's previous lease.
    EarlierToken { admitted: bool },
}

/// One call to an adapter.
#[derive(Clone)]
pub struct Call {
    pub adapter: Adapter,
    pub replica: String,
    /// What it carried, and so what the reply should be.
    pub text: String,
    pub deadline: Duration,
    pub sent: At,
    /// When the response began.
    pub answered: Option<At>,
    pub outcome: Outcome,
}

#[derive(Clone, PartialEq)]
pub enum Outcome {
    Reply(String),
    /// With this reason or code.
    Refused(String),
    /// The connection was refused, or broke.
    Broken,
    /// The caller gave up, long after the deadline.
    Hung,
}

/// One SandboxClaim, as its user saw it.
#[derive(Clone, Default)]
pub struct Claim {
    pub name: String,
    /// Its user deleted it only once it was Ready or had failed, or long after the faults.
    pub awaited: bool,
    /// When its creation was sent.
    pub created: At,
    /// All are from before its deletion was sent.
    pub looks: Vec<Look>,
    pub deleted: bool,
}

/// A claim, and then the Sandbox and the pod that it names. One that is being deleted counts as absent.
#[derive(Clone)]
pub struct Look {
    /// When the last of them had been read.
    pub at: At,
    pub standing: Standing,
    /// The reason and the message of its Ready condition.
    pub why: String,
    /// Empty if it names none.
    pub sandbox: String,
    pub has_sandbox: bool,
    pub pod_uid: Option<String>,
}

/// What an SDK makes of a claim's Ready condition.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Waiting,
    Ready,
    Failed,
}

/// A fault blames warmpod only for what lies within `struck..lifted`, and excuses all that touches
/// `began..ended`. So a slow machine can hide a breach, but cannot make one up.
#[derive(Clone)]
pub struct Fault {
    pub kind: Kind,
    /// The pod or node that it silenced.
    pub victim: Option<String>,
    pub began: At,
    pub struck: At,
    pub lifted: At,
    pub ended: At,
}

/// What was tried while all of one part was down.
pub struct Drill {
    pub part: Part,
    pub seen: BTreeMap<Sign, bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    Granted,
    Refilled,
    NewPodGranted,
    SuspectGranted,
    SuspectCondemned,
    RetiredPodDeleted,
    RejectedPodReplaced,
    FactsQueued,
    HeldPodAnswered,
    CallsUnavailable,
    ExpiredWithoutGrace,
}

#[derive(Clone, Default)]
pub struct PodLife {
    pub pool: String,
    pub node: String,
    /// It failed before anybody deleted it.
    pub failed: bool,
    /// When it was first seen being deleted, which is never earlier than the deletion.
    pub deleted: Option<At>,
}

pub struct StoredLease {
    pub pod: String,
    pub batch_key: Option<String>,
    pub released: bool,
}
