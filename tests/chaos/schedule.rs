//! Which faults strike, in what order and for how long. It all follows from the seed.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Watcher,
    Prober,
    Cache,
    Evictor,
    Provisioner,
    Nats,
    ApiServer,
    Postgres,
}

use Part::*;

pub const PARTS: [Part; 8] = [Watcher, Prober, Cache, Evictor, Provisioner, Nats, ApiServer, Postgres];

impl Part {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adapter {
    Gateway,
    FunctionRunner,
    SandboxClaims,
}

pub const ADAPTERS: [Adapter; 3] = [Adapter::Gateway, Adapter::FunctionRunner, Adapter::SandboxClaims];

impl Adapter {
    pub fn name(self) -> &'static str {
        match self {
            Adapter::Gateway => "gateway",
            Adapter::FunctionRunner => "function-runner",
            Adapter::SandboxClaims => "sandbox-claims",
        }
    }
}

/// What is done to an adapter. All but `KillAll` strike one of its two replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    KillOne,
    KillAll,
    Pause,
    CutFromCache,
    CutFromApiServer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// SIGKILL, of one replica if the part has two.
    Kill(Part),
    Pause(Part),
    WipeJetStream,
    /// Packets to the part are dropped.
    CutLink(Part),
    CutPod,
    FreezePod,
    /// All of the part is down, and a drill tries its row of the table.
    Outage(Part),
    NodeOff,
    /// A leased pod is cut off for longer than `suspectGrace`.
    SilenceHolder,
    /// `kubectl drain`, on a node with held pods.
    Drain,
    BreakTemplate,
    Lose(Loss),
    /// A reset is held at a step, and meets a mishap there.
    Reset(ResetStep, Mishap),
    Adapter(Adapter, Harm),
    /// The pod of a Ready claim is deleted.
    DeleteClaimedPod,
}

/// How the database goes back in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// With the services stopped, as in the next two.
    Emptied,
    /// `warmpod recover` follows the restore. It follows no other loss.
    Recovered,
    Restored,
    RestoredUnderServices,
    /// A replica that has fallen behind is promoted under the services.
    Promoted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetStep {
    /// The release has committed, and no call has reached the agent.
    Released,
    /// The agent has removed some of the lease's files, and not all.
    Wiping,
    /// The template's command runs anew, and does not listen yet.
    Starting,
    /// The agent and the probe have answered, and the fact has not committed.
    Answered,
    /// The fact has committed, and the lease's labels are still on the pod.
    Labelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The one that took the release.
    KillCache,
    KillProvisioners,
    KillAgent,
    /// The one that the step needs: to the pod, to Postgres, or to the API server.
    CutLink,
    /// The cache that took the release wakes only when the pod has had its next lease.
    FreezeCache,
    /// The other cache takes the reset up, and both report it.
    ReportTwice,
}

impl Kind {
    pub fn loses_data(self) -> bool {
        matches!(self, Kind::Lose(_))
    }

    /// `None` stands for the pods.
    fn target(self) -> Option<Part> {
        match self {
            Kind::Kill(part) | Kind::Pause(part) | Kind::CutLink(part) | Kind::Outage(part) => Some(part),
            Kind::WipeJetStream => Some(Nats),
            Kind::Lose(_) => Some(Postgres),
            Kind::CutPod | Kind::FreezePod | Kind::NodeOff | Kind::SilenceHolder | Kind::Reset(..) => None,
            Kind::Drain | Kind::BreakTemplate | Kind::Adapter(..) | Kind::DeleteClaimedPod => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blow {
    pub kind: Kind,
    pub span: Duration,
    /// Picks the replica or the pod.
    pub choice: usize,
}

impl Blow {
    pub fn brief(kind: Kind, rng: &mut StdRng) -> Blow {
        let span = Duration::from_millis(rng.random_range(1000..2000));
        Blow { kind, span, choice: rng.random_range(0..1000) }
    }
}

fn brief_faults() -> Vec<Kind> {
    let services = PARTS[..5].iter().flat_map(|part| [Kind::Kill(*part), Kind::Pause(*part)]);
    let links = [Cache, Nats, ApiServer, Postgres].map(Kind::CutLink);
    let others = [Kind::Kill(Nats), Kind::WipeJetStream, Kind::Kill(Postgres), Kind::CutPod, Kind::FreezePod];
    services.chain(links).chain(others).collect()
}

fn lengthy_faults() -> Vec<Kind> {
    let others = [Kind::NodeOff, Kind::SilenceHolder, Kind::Drain, Kind::BreakTemplate];
    let losses =
        [Loss::Emptied, Loss::Recovered, Loss::Restored, Loss::RestoredUnderServices, Loss::Promoted];
    PARTS.map(Kind::Outage).into_iter().chain(others).chain(losses.map(Kind::Lose)).collect()
}

pub const FEW_RESET_DRILLS: [Kind; 3] = [
    Kind::Reset(ResetStep::Wiping, Mishap::FreezeCache),
    Kind::Reset(ResetStep::Answered, Mishap::KillCache),
    Kind::Reset(ResetStep::Labelled, Mishap::KillProvisioners),
];

/// Every death at every step, and the late and repeated reports.
pub fn reset_drills() -> Vec<Kind> {
    use Mishap::*;
    use ResetStep::*;
    let deaths = [Released, Wiping, Starting, Answered, Labelled]
        .map(|step| [KillCache, KillProvisioners, KillAgent, CutLink].map(|death| Kind::Reset(step, death)));
    let late = [Released, Wiping, Starting, Answered].map(|step| Kind::Reset(step, FreezeCache));
    [deaths.as_flattened(), &late, &[Kind::Reset(Answered, ReportTwice)]].concat()
}

/// Endless steps, whose blows fall together. Each cycle has every lengthy fault and each of `drills` once, by itself,
/// and every brief one `repeats` times, with up to two others that have other targets.
pub fn steps(seed: u64, repeats: usize, drills: &[Kind]) -> impl Iterator<Item = Vec<Blow>> {
    let mut rng = StdRng::seed_from_u64(seed);
    std::iter::repeat_with(move || {
        let (mut brief, mut steps) = (brief_faults().repeat(repeats), Vec::<Vec<Kind>>::new());
        brief.shuffle(&mut rng);
        for kind in brief {
            let has_room = |step: &&mut Vec<Kind>| {
                step.len() < 3 && step.iter().all(|other| other.target() != kind.target())
            };
            match steps.last_mut().filter(has_room) {
                Some(step) => step.push(kind),
                None => steps.push(vec![kind]),
            }
        }
        steps.extend(lengthy_faults().iter().chain(drills).map(|kind| vec![*kind]));
        steps.shuffle(&mut rng);
        let mut blow = |kind| Blow::brief(kind, &mut rng);
        Vec::from_iter(steps.into_iter().map(|step| Vec::from_iter(step.into_iter().map(&mut blow))))
    })
    .flatten()
}

/// How many blows a cycle has, beside its drills.
pub fn cycle_length(repeats: usize) -> usize {
    brief_faults().len() * repeats + lengthy_faults().len()
}

pub fn adapter_faults() -> Vec<Kind> {
    let harms = [Harm::KillOne, Harm::KillAll, Harm::Pause, Harm::CutFromCache, Harm::CutFromApiServer];
    let kinds = ADAPTERS.into_iter().flat_map(|adapter| harms.map(|harm| Kind::Adapter(adapter, harm)));
    kinds.chain([Kind::DeleteClaimedPod]).collect()
}

/// Endless blows, in cycles that have each of those once. They outlast a call's deadline, and a gateway's `ttl`.
pub fn adapter_blows(seed: u64) -> impl Iterator<Item = Blow> {
    let mut rng = StdRng::seed_from_u64(seed);
    std::iter::repeat_with(move || {
        let mut kinds = adapter_faults();
        kinds.shuffle(&mut rng);
        Vec::from_iter(kinds.into_iter().map(|kind| {
            let span = Duration::from_millis(rng.random_range(4000..8000));
            Blow { kind, span, choice: rng.random_range(0..1000) }
        }))
    })
    .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_alone_decides_the_schedule() {
        let schedule = |seed| Vec::from_iter(steps(seed, 2, &[]).take(100));
        assert_eq!(schedule(7), schedule(7));
        assert_ne!(schedule(7), schedule(8));
    }

    #[test]
    fn a_cycle_has_every_fault() {
        let all = [brief_faults(), lengthy_faults(), reset_drills()].concat();
        let length = cycle_length(1) + reset_drills().len();
        let cycle = Vec::from_iter(steps(1, 1, &reset_drills()).flatten().take(length).map(|blow| blow.kind));
        assert!(all.iter().all(|kind| cycle.contains(kind)));
    }

    #[test]
    fn the_adapters_blows_follow_from_the_seed_and_begin_with_every_fault() {
        let cycle = |seed| Vec::from_iter(adapter_blows(seed).take(adapter_faults().len()));
        assert_eq!(cycle(7), cycle(7));
        assert_ne!(cycle(7), cycle(8));
        assert!(adapter_faults().iter().all(|kind| cycle(7).iter().any(|blow| blow.kind == *kind)));
    }

    #[test]
    fn only_brief_faults_with_different_targets_fall_together() {
        for step in steps(1, 5, &reset_drills()).take(500).filter(|step| step.len() > 1) {
            for blow in &step {
                assert!(brief_faults().contains(&blow.kind));
                assert_eq!(step.iter().filter(|other| other.kind.target() == blow.kind.target()).count(), 1);
            }
        }
    }
}
