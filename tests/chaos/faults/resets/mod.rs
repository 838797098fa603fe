//! Holds a reset at one of its steps, brings a mishap about there, and has the next lease search the pod.

mod hold;

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::time::sleep;
use warmpod_model::agent;
use warmpod_tests::faults::{Partition, agent_of};
use warmpod_tests::{Process, seconds};

use self::hold::Hold;
use super::port_of;
use crate::bed::Bed;
use crate::caller::Caller;
use crate::pools::{RESET_DRILL, SERVER_PORT};
use crate::record::ResetDrill;
use crate::schedule::{Blow, Mishap, Part, ResetStep};

const TTL: Duration = seconds(60);
/// How long a mishap has to free the pod wrongly, before the reset may go on.
const GLANCE: Duration = Duration::from_millis(300);

/// One try of a drill.
struct Scene<'a> {
    bed: &'a Bed<'a>,
    step: ResetStep,
    blow: Blow,
    pod: String,
    ip: String,
    agent: Pid,
    /// The one that took the release.
    cache: &'a Process,
    /// It calls only the other.
    successor: &'a Caller<'a>,
}

/// It is repeated if the step was missed. A service's mishap must not cost the pod, so it is repeated then too: on a
/// slow machine, a held reset can run out of time.
pub async fn drill(bed: &Bed<'_>, step: ResetStep, mishap: Mishap, blow: Blow) {
    bed.expect(&format!("a pool gets over {mishap:?} at {step:?}"), async || {
        let Some(drill) = attempt(bed, step, mishap, blow).await else {
            println!("{:>5} s  the reset was not held", bed.now().as_secs());
            return false;
        };
        let is_done = drill.granted_again || matches!(mishap, Mishap::KillAgent | Mishap::CutLink);
        if !drill.granted_again {
            println!("{:>5} s  it cost the pod {}", bed.now().as_secs(), drill.pod);
        }
        bed.record().reset_drills.push(drill);
        is_done
    })
    .await;
}

async fn attempt(bed: &Bed<'_>, step: ResetStep, mishap: Mishap, blow: Blow) -> Option<ResetDrill> {
    let replica = blow.choice % 2;
    let identities = [replica, 1 - replica].map(|replica| bed.admin.bound_to(replica));
    let [mut first, successor] =
        identities.each_ref().map(|identity| Caller::patient(bed).acting_as(identity));
    first.labels = step == ResetStep::Labelled || mishap == Mishap::KillProvisioners;
    let mut held = first.acquire(RESET_DRILL, TTL).await?;
    if !held.move_in().await {
        held.release().await;
        return None;
    }
    if first.labels {
        bed.expect("the pod has the lease's labels", async || held.read_labels().await).await;
    }
    let scene = Scene {
        bed,
        step,
        blow,
        pod: held.tenure.pod.clone(),
        ip: held.ip().into(),
        agent: agent_of(held.pod_uid()),
        cache: bed.stack.replicas("cache")[replica],
        successor: &successor,
    };
    let freed_early = scene.strike(mishap, hold::release(bed, held, step).await?).await;

    hold::await_end(bed, &scene.pod).await;
    let mut next = successor.acquire(RESET_DRILL, TTL).await.expect("the pool grants after a reset");
    next.move_in().await;
    let granted_again = next.tenure.pod == scene.pod;
    next.release().await;
    Some(ResetDrill { step, mishap, pod: scene.pod, freed_early, granted_again })
}

impl Scene<'_> {
    /// Returns whether the pod was free while a reset of it was held.
    async fn strike(&self, mishap: Mishap, hold: Hold) -> bool {
        let (bed, what, on_pod) = (self.bed, (self.blow.kind, None), (self.blow.kind, Some(&*self.pod)));
        let go_on = async |hold| {
            sleep(GLANCE).await;
            let is_free = self.look_and_lift(hold).await;
            sleep(self.blow.span).await;
            is_free
        };
        let (_, freed_early) = match (mishap, self.step) {
            (Mishap::FreezeCache, _) => return self.report_late(hold).await,
            (Mishap::KillCache, _) => {
                bed.inflict(what, async { self.cache.kill() }, go_on(hold), async |()| {
                    self.cache.start().await
                })
                .await
            }
            (Mishap::KillProvisioners, _) => {
                let kill = async { bed.kill("provisioner") };
                bed.inflict(what, kill, go_on(hold), async |()| bed.start("provisioner").await).await
            }
            (Mishap::KillAgent, _) => {
                let kill = async { kill(self.agent, Signal::SIGKILL).expect("the agent runs") };
                bed.inflict(on_pod, kill, go_on(hold), async |()| {}).await
            }
            (Mishap::CutLink, ResetStep::Answered) => {
                let link = &bed.stack.postgres().link;
                bed.inflict(what, link.cut(), go_on(hold), async |()| link.set_up(true)).await
            }
            (Mishap::CutLink, ResetStep::Labelled) => {
                let cut = async { Partition::from_port(port_of(bed, Part::ApiServer, 0)) };
                // The labels cannot come off meanwhile, so the cut holds the reset too.
                let go_on = async { go_on(hold).await | self.is_free().await };
                bed.inflict(what, cut, go_on, async |cut| drop(cut)).await
            }
            (Mishap::CutLink, _) => {
                let cut = async { Partition::from_pod_ports(&self.ip, &[agent::PORT, SERVER_PORT]) };
                bed.inflict(on_pod, cut, go_on(hold), async |cut| drop(cut)).await
            }
            (Mishap::ReportTwice, _) => {
                bed.inflict(what, hold::await_reports(bed, 2), self.look_and_lift(hold), async |()| {}).await
            }
        };
        freed_early
    }

    /// The other cache ends the reset, and grants the pod. A cache that had yet to reach the agent wakes during that
    /// lease, which its call must not harm. Otherwise it wakes with its good news when that lease has been released,
    /// and has left the pod dirty.
    async fn report_late(&self, hold: Hold) -> bool {
        let bed = self.bed;
        let next_lease = async {
            let is_free = self.look_and_lift(hold).await;
            hold::await_end(bed, &self.pod).await;
            let mut next = self.successor.acquire(RESET_DRILL, TTL).await.expect("the other cache grants");
            let has_marks = next.move_in().await;
            if self.step == ResetStep::Released {
                (is_free, Some((next, has_marks)), None)
            } else {
                (is_free, None, hold::release(bed, next, ResetStep::Released).await)
            }
        };
        let (_, (mut freed_early, live, second_hold)) = bed
            .inflict((self.blow.kind, None), hold::freeze(self.cache), next_lease, async |it| drop(it))
            .await;
        self.cache.wait_until_ready().await;
        sleep(self.blow.span).await;
        if let Some((mut next, has_marks)) = live {
            if has_marks {
                next.search(&next.agent()).await;
            }
            next.get().await;
            next.release().await;
        }
        if let Some(hold) = second_hold {
            freed_early |= self.look_and_lift(hold).await;
        }
        freed_early
    }

    async fn look_and_lift(&self, hold: Hold) -> bool {
        let is_free = self.is_free().await;
        drop(hold);
        is_free
    }

    async fn is_free(&self) -> bool {
        hold::state(self.bed, &self.pod).await == "Ready"
    }
}
