//! Everything that the tenant can leave, and what must become of the pod.

use std::io::Result;

use self::Frequency::{Often, Rarely};
use self::Outcome::{Either, Futile, Retired, Undone};
use crate::leave::{Tenant, files, ipc, network, process_one, processes, seeded};

#[derive(Debug)]
pub enum Outcome {
    /// The attempt has no effect, and the pod is used again.
    Futile,
    /// The reset undoes it, and the pod is used again.
    Undone,
    /// The reset cannot undo it.
    Retired,
    /// Whether it lasts depends on the kernel, the file system or the moment.
    Either,
}

#[derive(Debug)]
pub enum Frequency {
    Often,
    /// It costs many milliseconds, or a pod.
    Rarely,
}

type Leave = fn(&mut Tenant) -> Result<()>;

pub struct Kind {
    pub name: &'static str,
    pub outcome: Outcome,
    pub frequency: Frequency,
    pub leave: Leave,
}

const fn kind(name: &'static str, outcome: Outcome, frequency: Frequency, leave: Leave) -> Kind {
    Kind { name, outcome, frequency, leave }
}

/// A mix is left in this order, in which none takes away what a later one needs.
pub const KINDS: &[Kind] = &[
    kind("files", Undone, Often, files::plain),
    kind("odd-names", Undone, Often, files::odd_names),
    kind("unreadable-folders", Undone, Often, files::unreadable),
    kind("links", Undone, Often, files::links),
    kind("fifos-and-sockets", Undone, Often, files::special),
    kind("mount-attributes", Undone, Often, files::mount_attributes),
    kind("termination-log", Undone, Often, files::termination_log),
    kind("termination-log-blocks", Undone, Often, files::termination_log_blocks),
    kind("deep-folders", Undone, Rarely, files::deep),
    kind("many-files", Undone, Rarely, files::many),
    kind("grown-mount", Either, Rarely, files::grown_mount),
    kind("huge-sparse-file", Undone, Often, files::sparse),
    kind("mount-times", Undone, Rarely, files::mount_times),
    kind("device-times", Undone, Rarely, files::device_times),
    kind("mount-modes", Futile, Often, files::mount_modes),
    kind("read-only-places", Futile, Often, files::read_only_places),
    kind("locks", Undone, Often, ipc::locks),
    kind("seeded-content", Undone, Often, seeded::content),
    kind("seeded-blocks", Undone, Often, seeded::blocks),
    kind("seeded-attributes", Undone, Often, seeded::attributes),
    kind("seeded-acl", Undone, Often, seeded::acl),
    kind("seeded-flags", Undone, Often, seeded::flags),
    kind("seeded-write-hint", Undone, Often, seeded::write_hint),
    kind("seeded-hard-link", Undone, Often, seeded::hard_link),
    kind("seeded-sealed-folder", Undone, Often, seeded::sealed_folder),
    kind("seeded-read", Undone, Rarely, seeded::read),
    kind("seeded-change-time", Undone, Rarely, seeded::change_time),
    kind("seeded-times", Undone, Often, seeded::times),
    kind("seeded-modes", Undone, Often, seeded::modes),
    kind("seeded-removed", Undone, Often, seeded::removed),
    kind("seeded-swapped", Undone, Often, seeded::swapped),
    kind("shared-memory", Retired, Rarely, ipc::shared_memory),
    kind("semaphores", Retired, Rarely, ipc::semaphores),
    kind("messages", Retired, Rarely, ipc::messages),
    kind("posix-queue", Undone, Often, ipc::posix_queue),
    kind("pty", Undone, Often, ipc::pty),
    kind("keyring", Futile, Often, ipc::keyring),
    kind("listeners", Undone, Often, network::listeners),
    kind("closing-server", Undone, Often, network::closing_server),
    kind("abstract-socket", Undone, Often, network::abstract_socket),
    kind("descriptors-in-flight", Undone, Often, network::in_flight),
    kind("aborted-connection", Retired, Rarely, network::aborted_connection),
    kind("time-wait", Retired, Rarely, network::time_wait),
    kind("time-wait-at-the-agent", Retired, Rarely, network::time_wait_at_the_agent),
    kind("tcp-metrics", Retired, Rarely, network::tcp_metrics),
    kind("flow-label", Retired, Rarely, network::flow_label),
    kind("log-pipe-mode", Undone, Often, processes::log_pipe_mode),
    kind("log-pipe-size", Undone, Often, processes::log_pipe_size),
    kind("log-pipe-times", Undone, Often, processes::log_pipe_times),
    kind("autogroup", Retired, Rarely, processes::autogroup),
    kind("daemon", Undone, Often, processes::daemon),
    kind("stopped-process", Undone, Often, processes::stopped),
    kind("zombies", Undone, Often, processes::zombies),
    kind("thread-of-a-zombie", Undone, Often, processes::thread_of_a_zombie),
    kind("racing-forks", Undone, Often, processes::racing_forks),
    kind("changed-command", Undone, Often, processes::changed_command),
    kind("killed-command", Undone, Often, processes::killed_command),
    kind("user-namespace", Futile, Often, processes::user_namespace),
    kind("signals", Futile, Often, process_one::signals),
    kind("proc-settings", Futile, Often, process_one::proc_settings),
    kind("niceness", Retired, Rarely, process_one::niceness),
    kind("hard-limit", Retired, Rarely, process_one::hard_limit),
    kind("soft-limit", Undone, Often, process_one::soft_limit),
    kind("affinity", Undone, Often, process_one::affinity),
    kind("scheduler", Retired, Rarely, process_one::scheduler),
    kind("time-slice", Either, Rarely, process_one::time_slice),
    kind("io-priority", Undone, Often, process_one::io_priority),
    kind("thread-niceness", Undone, Often, process_one::thread_niceness),
    kind("thread-signal", Undone, Often, process_one::thread_signal),
];
