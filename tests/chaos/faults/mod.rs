//! Carries out the schedule.

pub mod adapters;
mod drain;
pub mod drills;
mod loss;
mod resets;
mod template;

use std::net::SocketAddr;

use nix::sys::signal::Signal;
use tokio::time::sleep;
use warmpod_tests::faults::{Crash, Freeze, Partition};

use crate::bed::{Bed, name_of, text};
use crate::caller::visit;
use crate::pools::{FRAIL_NODE, SERVER_PORT, WIDE};
use crate::record::Sighting;
use crate::schedule::{Blow, Kind, Part};

const API_SERVER_PORT: u16 = 6443;

/// Returns when the fault is over, and what it hit runs again.
pub async fn deal(bed: &Bed<'_>, blow: Blow) {
    let (Blow { kind, span, choice }, nats) = (blow, &bed.stack.nats);
    let (what, pause) = ((kind, None), async { sleep(span).await });
    let replica = |part: Part| bed.stack.replicas(&part.name())[choice % 2];
    match kind {
        Kind::Kill(Part::Postgres) => {
            let postgres = bed.stack.postgres();
            bed.inflict(what, postgres.crash(), pause, async |()| postgres.revive().await).await;
        }
        Kind::Kill(part) => {
            let process = if part == Part::Nats { nats } else { replica(part) };
            bed.inflict(what, async { process.kill() }, pause, async |()| process.start().await).await;
        }
        Kind::Pause(part) => {
            let signal = async |signal| replica(part).signal(signal);
            bed.inflict(what, signal(Signal::SIGSTOP), pause, async |()| signal(Signal::SIGCONT).await).await;
        }
        Kind::WipeJetStream => {
            let wipe = async {
                nats.kill();
                std::fs::remove_dir_all(bed.stack.folder.join("nats")).expect("NATS has a folder");
            };
            bed.inflict(what, wipe, pause, async |()| nats.start().await).await;
        }
        Kind::CutLink(part) => {
            let cut = async { Partition::from_port(port_of(bed, part, choice)) };
            bed.inflict(what, cut, pause, async |cut| drop(cut)).await;
        }
        Kind::CutPod | Kind::FreezePod => silence_pod(bed, blow).await,
        Kind::NodeOff => {
            bed.inflict((kind, Some(FRAIL_NODE)), Crash::of_node(FRAIL_NODE), pause, Crash::end).await;
        }
        Kind::Outage(part) => {
            drills::settle(bed).await;
            drills::outage(bed, part).await;
        }
        Kind::SilenceHolder => drills::silence_holder(bed).await,
        Kind::Drain => drain::drain_node(bed).await,
        Kind::BreakTemplate => template::break_template(bed).await,
        Kind::Lose(loss) => loss::lose_database(bed, loss).await,
        Kind::Reset(step, mishap) => resets::drill(bed, step, mishap, blow).await,
        Kind::Adapter(..) | Kind::DeleteClaimedPod => {
            unreachable!("the adapters have a schedule of their own")
        }
    }
}

fn port_of(bed: &Bed<'_>, part: Part, choice: usize) -> u16 {
    let url = match part {
        Part::Postgres => return bed.stack.postgres().link.address.port(),
        Part::ApiServer => return API_SERVER_PORT,
        Part::Nats => &bed.stack.nats_url,
        _ => &bed.stack.urls[choice % 2],
    };
    let address = url.rsplit(['/', '@']).next().and_then(|address| address.parse::<SocketAddr>().ok());
    address.expect("the URL ends in an address").port()
}

/// Takes a pod of the busiest pool, on which a grant without a probe would surely land.
async fn silence_pod(bed: &Bed<'_>, Blow { kind, span, choice }: Blow) {
    let strike = async || {
        let pods = bed.pods(WIDE.name).await;
        let Some(pod) = pods.get(choice % pods.len().max(1)) else { return false };
        let (name, uid, ip) = (name_of(pod), text(&pod["metadata"]["uid"]), text(&pod["status"]["podIP"]));
        // After a node's reboot, the address in its status may be another pod's.
        if ip.is_empty() || visit(&format!("{ip}:{SERVER_PORT}")).await != Some(Sighting::Pod(name.into())) {
            return false;
        }
        let (what, pause) = ((kind, Some(name)), async { sleep(span).await });
        if kind == Kind::CutPod {
            bed.inflict(what, async { Partition::from_pod(ip) }, pause, async |cut| drop(cut)).await;
        } else {
            bed.inflict(what, Freeze::of(uid), pause, async |freeze| drop(freeze)).await;
        }
        true
    };
    assert!(bed.comes_true(strike).await, "no pod of pool {} answers", WIDE.name);
}
