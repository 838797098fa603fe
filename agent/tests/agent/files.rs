//! The Filesystem service's calls, whom they act as, and the metrics.

use std::fs;
use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Agent, Pod, RESTRICTED, Reply};

impl Agent {
    pub fn files(&self, method: &str, message: Value) -> Value {
        self.call(&format!("filesystem.Filesystem/{method}"), message).1
    }

    pub fn put(&self, query: &str, content: &str) -> Reply {
        self.request("POST", &format!("/files?{query}"), &[], content.as_bytes())
    }

    pub fn get(&self, query: &str) -> Reply {
        self.request("GET", &format!("/files?{query}"), &[], b"")
    }

    /// What a script prints. It must succeed.
    #[track_caller]
    pub fn shows(&self, script: &str) -> String {
        let output = self.sh(&format!("set -e; {script}"));
        assert_eq!(output.exit_code, 0, "{output:?}");
        output.stdout
    }
}

#[track_caller]
pub fn assert_error(error: &Value, code: impl Into<Value>, cause: &str) {
    assert!(error["code"] == code.into() && error["message"].to_string().contains(cause), "{error:.300}");
}

#[test]
fn an_entry_tells_all_of_a_file_and_a_link_has_its_targets_type() {
    let setup = "mkdir d; printf four >d/f; chmod 640 d/f; touch -d @1000000000.5 d/f
        ln -s d/f link; ln -s nowhere broken; ln -s loop loop; mkfifo pipe";
    let agent = Pod { setup, ..Pod::default() }.leased();
    let stat = |path: &str| agent.files("Stat", json!({"path": path}));
    let path = agent.home().join("d/f");
    let expected = json!({
        "name": "f", "path": path, "type": "FILE_TYPE_FILE", "size": "4", "mode": 0o640, "permissions": "-rw-r-----",
        "owner": "root", "group": "root", "modifiedTime": "2001-09-09T01:46:40.500000000Z",
    });
    assert_eq!(stat("~/./d//f")["entry"], expected);
    let link = &stat("link")["entry"];
    let seen = ["type", "isSymlink", "symlinkTarget", "symlinkText"].map(|field| link[field].clone());
    assert_eq!(json!(seen), json!(["FILE_TYPE_FILE", true, path, "d/f"]));
    let types = ["broken", "loop", "pipe", "/"].map(|path| stat(path)["entry"]["type"].clone());
    assert_eq!(json!(types), json!(["FILE_TYPE_SYMLINK", "FILE_TYPE_SYMLINK", null, "FILE_TYPE_DIRECTORY"]));
    assert_error(&stat("d/absent"), "not_found", "d/absent");
    assert_error(&stat("d/f/below"), "not_found", "d/f/below");
    assert_error(&stat("loop/below"), "invalid_argument", "too many links");
    assert_error(&stat("a\0b"), "invalid_argument", "NUL");
}

#[test]
fn a_listing_is_depth_first_by_name_and_follows_no_inner_link() {
    let setup = "mkdir -p t/b/y/deep t/a; touch t/c t/b/x; ln -s .. t/b/up; ln -s t alias";
    let agent = Pod { setup, ..Pod::default() }.leased();
    let list = |path: &str, depth: u32| {
        let reply = agent.files("ListDir", json!({"path": path, "depth": depth}));
        let names = reply["entries"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(list("t", 0), "a b c");
    assert_eq!(list("alias", 2), "a b up x y c");
    assert_eq!(list("t", u32::MAX), "a b up x y deep c");
    assert_eq!(list("t/a", 1), "");
    assert_error(&agent.files("ListDir", json!({"path": "t/c"})), "invalid_argument", "not a directory");
    assert_error(&agent.files("ListDir", json!({"path": "absent"})), "not_found", "absent");
}

#[test]
fn folders_are_made_moved_and_removed() {
    let agent = Pod { setup: "mkdir kept; touch kept/file", ..Pod::default() }.leased();
    assert_eq!(agent.files("MakeDir", json!({"path": "a/b", "mode": 0o777}))["entry"]["mode"], 0o777);
    assert_error(&agent.files("MakeDir", json!({"path": "a/b", "mode": 0})), "already_exists", "a/b");
    assert_error(
        &agent.files("MakeDir", json!({"path": "kept/file"})),
        "invalid_argument",
        "not a directory",
    );
    agent.shows("touch a/b/f; ln -s ~/kept a/b/link");
    let moved = agent.files("Move", json!({"source": "a/b", "destination": "new/c"}));
    assert_eq!(moved["entry"]["permissions"], "drwxrwxrwx");
    assert_error(&agent.files("Move", json!({"source": "a/b", "destination": "x/y"})), "not_found", "a/b");
    for path in ["new", "absent", "kept/file/below"] {
        assert_eq!(agent.files("Remove", json!({"path": path})), json!({}));
    }
    assert_eq!(agent.shows("find * | sort"), "a\nkept\nkept/file\n");
}

#[test]
fn no_slip_in_a_path_removes_everything() {
    // Under a root of its own, so that a fault here could not harm the machine.
    let setup = r#"mkdir -p proc kept ".${0%/*}"; cp "$0" ".$0"; mount -t proc proc proc"#;
    let agent = Pod { setup, under: r#"chroot "$HOME""#, ..Pod::default() }.leased();
    for (path, cause) in [("", "empty"), ("/", "root"), ("/kept/..", "..")] {
        assert_error(&agent.files("Remove", json!({"path": path})), "invalid_argument", cause);
    }
    assert!(agent.home().join("kept").exists());
}

#[test]
fn a_file_moves_between_volumes() {
    let setup = "mkdir volume folder; mount -t tmpfs -o size=1m none volume; echo text >f; chmod 750 f";
    let agent = Pod { setup, ..Pod::default() }.leased();
    assert_eq!(
        agent.files("Move", json!({"source": "f", "destination": "volume/g"}))["entry"]["mode"],
        0o750
    );
    let refusal = agent.files("Move", json!({"source": "folder", "destination": "volume/h"}));
    assert_error(&refusal, "invalid_argument", "mv");
    assert_eq!(agent.shows("cat volume/g; ls -A . volume"), "text\n.:\nfolder\nvolume\n\nvolume:\ng\n");
}

#[test]
fn a_file_that_is_moved_onto_itself_through_a_second_mount_is_kept() {
    let setup = "mkdir volume again; mount --bind volume again; echo text >volume/f";
    let agent = Pod { setup, ..Pod::default() }.leased();
    let moved = agent.files("Move", json!({"source": "volume/f", "destination": "again/f"}));
    assert_eq!(moved["entry"]["size"], "5", "{moved}");
    assert_eq!(agent.shows("cat volume/f; ls -A volume"), "text\nf\n");
}

#[test]
fn a_root_agent_has_only_the_rights_of_the_user_that_is_asked_for() {
    let setup =
        "mkdir zoe; chown 1234 zoe; mkdir -m 700 private; echo mine >private/f; ln -s ../private/f zoe/link
        printf 'root:x:0:0::/root:/bin/sh\\nzoe:x:1234:1235::%s/zoe:/bin/sh\\n' $HOME >passwd
        mount --bind passwd /etc/passwd; chmod 1777 .";
    let agent = Pod { setup, ..Pod::default() }.leased();
    assert_eq!(agent.put("path=d/f&username=zoe", "text").status, 200);
    assert_eq!(agent.put("path=zoe/d/f", "by root").status, 200);
    for path in ["zoe/d", "zoe/d/f"] {
        let made = fs::metadata(agent.home().join(path)).unwrap();
        assert_eq!((made.uid(), made.gid()), (1234, 1235));
    }
    assert_eq!(agent.get("path=link&username=zoe").status, 403);
    assert_eq!(agent.put("path=link&username=zoe", "").status, 403);
    assert_eq!(agent.put("path=../passwd&username=zoe", "").status, 403);
    assert_eq!(agent.get("path=link&username=absent").status, 401);
    let zoe = format!("Basic {}", BASE64_STANDARD.encode("zoe:"));
    for method in ["Stat", "ListDir", "MakeDir", "Remove", "CreateWatcher"] {
        let (target, message) = (format!("/filesystem.Filesystem/{method}"), br#"{"path": "../private/f"}"#);
        assert_eq!(
            agent.request("POST", &target, &[("authorization", &zoe)], message).status,
            403,
            "{method}"
        );
    }
    assert_eq!(agent.get("path=zoe/link").bytes(), b"mine\n");
}

#[test]
fn no_link_leads_the_agent_into_its_own_proc_entries() {
    let agent = Pod { under: RESTRICTED, ..Pod::default() }.leased();
    let targets = "self/environ 1/mem thread-self/maps 1/task/1/environ self/fd/2 self/exe ../dev/stderr \
        self/root/etc/passwd sys/../1/oom_score_adj";
    for target in targets.split(' ') {
        agent.shows(&format!("ln -sfn /proc proc; ln -sfn proc/{target} link"));
        assert_error(&agent.get("path=link").json(), 403, "under /proc");
        assert_error(&agent.put("path=link", "0").json(), 403, "under /proc");
        assert_eq!(agent.files("Stat", json!({"path": "link"}))["entry"]["type"], "FILE_TYPE_SYMLINK");
    }
    agent.shows("ln -s /proc/self/fd descriptors");
    for method in ["ListDir", "CreateWatcher"] {
        assert_error(
            &agent.files(method, json!({"path": "descriptors"})),
            "permission_denied",
            "under /proc",
        );
    }
    assert!(agent.get("path=/proc/meminfo").bytes().starts_with(b"MemTotal:"));
}

#[test]
fn a_fifo_or_a_device_is_refused_and_never_waited_for() {
    let agent = Pod { setup: "mkfifo pipe; mknod zero c 1 5", ..Pod::default() }.leased();
    for query in ["path=pipe", "path=zero"] {
        assert_error(&agent.get(query).json(), 400, "not a regular file");
        assert_error(&agent.put(query, "text").json(), 400, "not a regular file");
    }
    assert_error(&agent.files("ListDir", json!({"path": "pipe"})), "invalid_argument", "not a directory");
}

#[test]
fn a_huge_or_deep_folder_is_refused_in_bounded_memory() {
    let setup =
        "mkdir t; mount -t tmpfs -o size=1m none t; cd t; mkdir -p huge $(yes d | head -1000 | tr '\\n' /)
        cd huge; seq -f %0250g 30000 | xargs touch";
    let agent = Pod { setup, ..Pod::default() }.leased();
    assert_error(&agent.files("ListDir", json!({"path": "t/huge"})), "failed_precondition", "16 MiB");
    for method in ["ListDir", "Remove"] {
        assert_error(
            &agent.files(method, json!({"path": "t/d", "depth": 9999})),
            "failed_precondition",
            "128 deep",
        );
    }
    assert!(agent.peak_kib() < 40 << 10, "{} KiB", agent.peak_kib());
    assert_eq!(agent.files("Remove", json!({"path": "t/huge"})), json!({}));
    assert_eq!(agent.shows("ls t"), "d\n");
}

#[test]
fn the_metrics_tell_of_the_control_group_and_the_users_disk() {
    let setup = r#"mount -t tmpfs -o size=8m none "$HOME"; head -c 1048576 /dev/zero >"$HOME/f""#;
    let agent = Pod { setup, ..Pod::default() }.leased();
    let metrics = agent.request("GET", "/metrics", &[], b"").json();
    let number = |name: &str| metrics[name].as_f64().unwrap_or_else(|| panic!("no {name}: {metrics}"));
    assert_eq!([number("disk_used"), number("disk_total")], [1_048_576.0, 8_388_608.0]);
    assert!(0.0 < number("mem_used") && number("mem_used") <= number("mem_total"), "{metrics}");
    assert!(number("cpu_count") >= 1.0 && (0.0..=100.0).contains(&number("cpu_used_pct")), "{metrics}");

    let unsampled = agent.request("GET", "/metrics?sample=false", &[], b"").json();
    assert!(unsampled["cpu_used_pct"].is_null(), "{unsampled}");
    for limit in ["cpu_count", "mem_total", "disk_total"] {
        assert_eq!(unsampled[limit], metrics[limit]);
    }
}
