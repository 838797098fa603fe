//! GET and POST /files.

use std::fs;
use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};

use flate2::Compression;
use serde_json::json;

use crate::files::assert_error;
use crate::harness::{Agent, LEASE, Pod, RESTRICTED, Reply, token, until};

const FORM: (&str, &str) = ("content-type", "multipart/form-data; boundary=edge");
const GZIP: (&str, &str) = ("content-encoding", "gzip");

fn part_head(name: &str) -> String {
    format!("--edge\r\ncontent-disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n")
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    io::copy(&mut flate2::read::GzEncoder::new(content, Compression::fast()), &mut packed).unwrap();
    packed
}

fn begin_upload(agent: &Agent, query: &str, headers: &str) -> TcpStream {
    let mut stream = agent.connect();
    write!(stream, "POST /files?{query} HTTP/1.1\r\nx-access-token: {}\r\n{headers}\r\n\r\n", token(LEASE))
        .unwrap();
    stream
}

#[test]
fn bytes_come_back_as_they_went_in_every_form() {
    let agent = Agent::leased();
    for size in [0, 1, 256 << 10, (1 << 20) + 1] {
        let content: Vec<u8> =
            (0..size).map(|index: u32| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let form = [part_head("ignored").as_bytes(), &content, b"\r\n--edge--\r\n"].concat();
        let (packed, packed_form) = (gzip(&content), gzip(&form));
        for (headers, body) in
            [(&[][..], &content), (&[GZIP], &packed), (&[FORM], &form), (&[FORM, GZIP], &packed_form)]
        {
            let written = agent.request("POST", "/files?path=new/%C3%A9+%26", headers, body).json();
            assert_eq!(
                written,
                json!([{"name": "é &", "path": agent.home().join("new/é &"), "type": "file"}])
            );
            assert!(agent.get("path=new/%C3%A9%20%26").bytes() == content, "{size} bytes with {headers:?}");
            fs::remove_file(agent.home().join("new/é &")).unwrap();
        }
    }
    assert_error(&agent.get("path=absent").json(), 404, "absent");
    assert_error(&agent.get("path=new").json(), 400, "directory");
    for (query, cause) in
        [("path=new", "directory"), ("path=x/", "directory"), ("", "path"), ("path=x&mode=9", "octal")]
    {
        assert_error(&agent.put(query, "text").json(), 400, cause);
    }
}

#[test]
fn a_form_writes_each_file_with_the_metadata_and_the_next_upload_replaces_that() {
    let agent = Agent::leased();
    let form = format!("{}one\r\n{}two\r\n--edge--", part_head("a"), part_head("d/b; c"));
    let written =
        agent.request("POST", "/files", &[FORM, ("X-Metadata-Author", "Zoe Z")], form.as_bytes()).json();
    assert_eq!(written[1]["metadata"], json!({"author": "Zoe Z"}));
    assert_eq!(agent.shows("cat a 'd/b; c'"), "onetwo");
    assert_error(
        &agent.request("POST", "/files?path=x", &[FORM], form.as_bytes()).json(),
        400,
        "several files",
    );
    let file = agent.home().join("a");
    rustix::fs::setxattr(&file, "user.other", b"kept", rustix::fs::XattrFlags::empty()).unwrap();
    agent.put("path=a", "again");
    assert_eq!(rustix::fs::getxattr(&file, "user.other", &mut [0; 8]), Ok(4));
    let metadata =
        ["a", "d/b; c"].map(|path| agent.files("Stat", json!({"path": path}))["entry"]["metadata"].take());
    assert_eq!(json!(metadata), json!([null, {"author": "Zoe Z"}]));
    for (value, cause) in [("é".into(), "ASCII"), ("x".repeat(5000), "4096 bytes")] {
        assert_error(
            &agent.request("POST", "/files?path=x", &[("x-metadata-k", &value)], b"").json(),
            400,
            cause,
        );
    }
}

#[test]
fn an_upload_that_breaks_off_leaves_the_old_file_and_nothing_else() {
    let agent = Pod { setup: "printf old >f", ..Pod::default() }.leased();
    let names = || fs::read_dir(agent.home()).unwrap().count();
    for (query, headers, start) in [
        ("path=f", "content-length: 100", "part"),
        ("path=f", "transfer-encoding: chunked", "4\r\npart\r\n"),
        ("path=new", "content-length: 100", "part"),
    ] {
        let mut stream = begin_upload(&agent, query, headers);
        stream.write_all(start.as_bytes()).unwrap();
        until("the upload has begun", || names() == 2);
        stream.shutdown(Shutdown::Both).unwrap();
        until("the upload is undone", || names() == 1);
    }
    let (packed, form) = (gzip(b"new content"), part_head("f") + "new content\r\n--edge");
    let mut damaged = packed.clone();
    damaged[packed.len() - 5] ^= 1;
    for (header, body) in
        [(GZIP, &packed[..packed.len() - 1]), (GZIP, &damaged), (GZIP, b""), (FORM, form.as_bytes())]
    {
        assert_error(&agent.request("POST", "/files?path=f", &[header], body).json(), 400, "cannot write");
    }
    assert_eq!(agent.shows("ls -A; cat f"), "f\nold");
}

#[test]
fn a_full_disk_is_told_to_a_caller_that_is_still_sending_and_costs_no_file() {
    let setup = "mkdir small; mount -t tmpfs -o size=1m none small; printf old >small/f";
    let agent = Pod { setup, ..Pod::default() }.leased();
    let mut stream = begin_upload(&agent, "path=small/f", &format!("content-length: {}", 32 << 20));
    stream.write_all(&vec![0; 32 << 20]).unwrap();
    assert_error(&Reply::read(stream).json(), 507, "No space");
    assert_eq!(agent.shows("ls -A small; cat small/f"), "f\nold");
}

#[test]
fn a_file_that_is_written_over_keeps_its_mode_its_owner_and_its_other_names() {
    let setup =
        "mkdir closed; for f in own linked shared mounted source closed/f; do echo 'long and old' >$f; done
        chown 65531:65531 own linked source; chmod 750 own; chmod 666 shared closed/f
        ln linked twin; ln -s own alias; mount --bind source mounted";
    let agent = Pod { setup, under: RESTRICTED, ..Pod::default() }.leased();
    for name in ["alias", "linked", "shared", "mounted", "closed/f"] {
        assert_eq!(agent.put(&format!("path={name}"), &format!("{name}\n")).status, 200, "{name}");
    }
    assert_eq!(
        agent.shows("cat own twin shared source closed/f"),
        "alias\nlinked\nshared\nmounted\nclosed/f\n"
    );
    assert_eq!(agent.shows("stat -c '%a %u' own shared"), "750 65531\n666 0\n");
    for query in
        ["path=own&mode=604", "path=linked&mode=0700", "path=new&mode=777", "path=alias&symlink=../a%20b"]
    {
        assert_eq!(agent.put(query, "").status, 200, "{query}");
    }
    assert_eq!(
        agent.shows("stat -c %a own twin new; readlink alias; ls -A | wc -l"),
        "604\n700\n777\n../a b\n9\n"
    );
}

#[test]
fn root_writes_over_a_file_whose_mode_it_may_not_change() {
    let setup = "echo 'long and old' >f; chown 1234 f; chmod 640 f";
    let under = "setpriv --bounding-set -all,+chown,+dac_override";
    let agent = Pod { setup, under, ..Pod::default() }.leased();
    assert_eq!(agent.put("path=f", "new\n").status, 200);
    assert_eq!(agent.shows("cat f; stat -c '%a %u' f; ls -A"), "new\n640 1234\nf\n");
}

#[test]
fn a_large_file_goes_in_and_out_in_constant_memory() {
    const SIZE: usize = 128 << 20;
    let agent = Agent::leased();
    let form = (format!("{}: {}\r\n", FORM.0, FORM.1), part_head("f"), "\r\n--edge--");
    for (kind, head, tail) in [(String::new(), String::new(), ""), form] {
        let length = head.len() + SIZE + tail.len();
        let mut stream = begin_upload(&agent, "path=f", &format!("{kind}content-length: {length}"));
        stream.write_all(&[head.as_bytes(), &vec![7; SIZE], tail.as_bytes()].concat()).unwrap();
        assert_eq!(Reply::read(stream).status, 200);
        assert_eq!(io::copy(&mut agent.get("path=f"), &mut io::sink()).unwrap(), SIZE as u64);
    }
    assert!(agent.peak_kib() < 16 << 10, "{} KiB", agent.peak_kib());
}

#[test]
fn a_file_that_shrinks_while_it_is_sent_does_not_pass_for_whole() {
    let agent = Pod { setup: "truncate -s 1G f", ..Pod::default() }.leased();
    let mut reply = agent.get("path=f");
    agent.shows(": >f");
    assert!(io::copy(&mut reply, &mut io::sink()).is_err());
}
