//! Watching a folder, by a stream and by fetching.

use std::io::{ErrorKind, Write};

use serde_json::{Value, json};

use crate::files::assert_error;
use crate::harness::{Agent, LEASE, Pod, Reply, frame, token, until};

fn create(agent: &Agent, order: Value) -> Value {
    let watcher = agent.files("CreateWatcher", order);
    assert!(watcher["watcherId"].is_string(), "{watcher}");
    watcher
}

fn in_short(event: &Value) -> String {
    let kind = event["type"].as_str().unwrap_or_else(|| panic!("no event: {event}"));
    format!("{} {}", kind.trim_start_matches("EVENT_TYPE_"), event["name"].as_str().unwrap())
}

fn fetch(agent: &Agent, watcher: &Value) -> Vec<String> {
    let reply = agent.files("GetWatcherEvents", watcher.clone());
    reply["events"].as_array().unwrap_or_else(|| panic!("{reply}")).iter().map(in_short).collect()
}

#[test]
fn a_fetch_has_every_change_that_came_before_it() {
    let agent = Pod { setup: "mkdir -p w/inner", ..Pod::default() }.leased();
    let watcher = create(&agent, json!({"path": "w"}));
    agent.put("path=w/f", "new");
    assert_eq!(fetch(&agent, &watcher), ["CREATE f", "CHMOD f", "WRITE f"]);
    agent.put("path=w/f", "again");
    assert_eq!(fetch(&agent, &watcher), ["CHMOD f", "WRITE f"]);
    agent.shows("cd w; echo >>f; mv f g; chmod 600 g; rm g; echo >inner/unseen");
    assert_eq!(fetch(&agent, &watcher), ["WRITE f", "RENAME f", "CREATE g", "CHMOD g", "REMOVE g"]);
    agent.shows("rm -r w");
    assert_eq!(fetch(&agent, &watcher), ["REMOVE inner"]);
    assert_error(&agent.files("GetWatcherEvents", watcher.clone()), "not_found", "removed or moved");
    assert_eq!(agent.files("RemoveWatcher", watcher.clone()), json!({}));
    assert_error(&agent.files("GetWatcherEvents", watcher), "not_found", "no watcher");
}

#[test]
fn a_recursive_watch_follows_folders_that_come_move_and_go() {
    let agent = Pod { setup: "mkdir -p w/old outside/sub; echo >outside/sub/f", ..Pod::default() }.leased();
    let watcher = create(&agent, json!({"path": "w", "recursive": true}));
    agent.shows("mv outside w/old/in");
    let arrived = ["CREATE old/in", "CREATE old/in/sub", "CREATE old/in/sub/f", "WRITE old/in/sub/f"];
    assert_eq!(fetch(&agent, &watcher), arrived);
    agent.shows("mv w/old w/new");
    assert_eq!(fetch(&agent, &watcher)[..2], ["RENAME old", "CREATE new"]);
    agent.shows("echo >>w/new/in/sub/f; mv w/new gone; echo >>gone/in/sub/f");
    assert_eq!(fetch(&agent, &watcher), ["WRITE new/in/sub/f", "RENAME new"]);
    agent.shows("mkdir -p w/a/b/c; echo >w/a/b/c/f");
    assert!(fetch(&agent, &watcher).contains(&"WRITE a/b/c/f".into()));
}

#[test]
fn a_stream_tells_changes_with_their_entries_and_frees_its_watcher() {
    let agent = Pod { setup: "mkdir w; touch w/f", ..Pod::default() }.leased();
    let watch = |path: &str| {
        agent.stream("filesystem.Filesystem/WatchDir", &[], json!({"path": path, "includeEntry": true}))
    };
    assert_error(&watch("absent").frame()["error"], "not_found", "absent");
    assert_error(&watch("w/f").frame()["error"], "invalid_argument", "not a directory");
    let mut stream = watch("w");
    assert_eq!(stream.frame(), json!({"start": {}}));
    for size in ["1", "2"] {
        agent.shows("echo >>w/f");
        let event = stream.frame()["filesystem"].take();
        assert_eq!((in_short(&event), &event["entry"]["size"]), ("WRITE f".into(), &json!(size)));
    }
    for _ in 1..32 {
        create(&agent, json!({"path": "w"}));
    }
    assert_error(&watch("w").frame()["error"], "resource_exhausted", "32 watchers");
    drop(stream);
    until("the stream's place is free", || watch("w").frame() == json!({"start": {}}));
}

#[test]
fn a_flood_that_nobody_fetches_ends_the_watch_with_an_error() {
    let agent = Pod { setup: "mkdir w; mount -t tmpfs -o size=1m none w", ..Pod::default() }.leased();
    let watcher = create(&agent, json!({"path": "w"}));
    agent.shows("cd w; seq -f %0250g 40000 | xargs touch");
    assert!(agent.peak_kib() < 16 << 10, "{} KiB", agent.peak_kib());
    assert_eq!(fetch(&agent, &watcher)[0], format!("CREATE {:0250}", 1));
    assert_error(&agent.files("GetWatcherEvents", watcher), "failed_precondition", "missing");
}

#[test]
fn a_tree_with_too_many_folders_is_refused() {
    let setup = "mkdir w; mount -t tmpfs -o size=1m none w; cd w; seq -f %0250g 15000 | xargs mkdir";
    let agent = Pod { setup, ..Pod::default() }.leased();
    let refusal = agent.files("CreateWatcher", json!({"path": "w", "recursive": true}));
    assert_error(&refusal, "failed_precondition", "too many folders");
}

#[test]
fn a_streams_reply_waits_for_its_message() {
    let agent = Agent::leased();
    let (mut stream, message) = (agent.connect(), frame(&json!({"path": "."})));
    let headers = format!("x-access-token: {}\r\ncontent-length: {}", token(LEASE), message.len());
    write!(stream, "POST /filesystem.Filesystem/WatchDir HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    // The agent has one thread, so it has seen those headers once it has run a later command.
    agent.shows("true");
    stream.set_nonblocking(true).unwrap();
    assert_eq!(stream.peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    stream.set_nonblocking(false).unwrap();
    stream.write_all(&message).unwrap();
    assert_eq!(Reply::read(stream).frame(), json!({"start": {}}));
}
