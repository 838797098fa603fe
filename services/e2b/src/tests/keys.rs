use proptest::prelude::*;

use super::{lease, seeded};
use crate::keys::{Account, Keys};
use crate::keys_file::KeysFile;
use crate::sandbox::Sandbox;

const KEY: &str = "e2b_00112233445566778899";

fn file(more: &str) -> String {
    format!("keys:\n  - key: {KEY}\n    namespace: team\n    owner: ann\n{more}")
}

#[test]
fn a_file_as_an_editor_saves_it_reads_like_a_clean_one() {
    let text = format!("\u{feff}# ours\n{}\n\n", file("    pools: [' base ']\n")).replace('\n', " \r\n");
    let keys = Keys::parse(&text, &[]).unwrap();
    let account = Account { namespace: "team".into(), owner: "ann".into(), pools: Some(vec!["base".into()]) };
    assert_eq!(*keys.find(format!(" {KEY} ").as_bytes()).unwrap(), account);
    assert!(keys.find(&KEY.as_bytes()[1..]).is_none() && keys.find(b"").is_none());
}

#[test]
fn a_mistake_is_named_and_the_key_is_not() {
    for (text, words) in [
        (file("    pool: [base]\n"), "line 5"),
        (file("    pools: []\n"), "pools is empty"),
        (file("    pools:\n"), "pools is empty"),
        (file(&file("").replace("keys:\n", "")), "entry 2: an earlier entry has the same key"),
        (file("").replace("team", "other"), "--namespace"),
        (file("").replace("ann", "ann,x"), "owner must"),
        (file("").replace("    owner: ann\n", ""), "owner is missing"),
        (file("").replace(KEY, "short"), "16 to 256"),
        (format!("keys: {KEY}"), "a list `keys`"),
        (String::new(), "a list `keys`"),
    ] {
        let problem = Keys::parse(&text, &["team".into()]).err().unwrap_or_else(|| panic!("{text}"));
        assert!(problem.contains(words) && !problem.contains(KEY), "{problem}");
    }
}

#[tokio::test]
async fn a_broken_file_leaves_the_last_good_keys_in_use() {
    let file_on_disk = tempfile::NamedTempFile::new().unwrap();
    let write = |text: &str| std::fs::write(file_on_disk.path(), text).unwrap();
    write(&file(""));
    let keys = KeysFile::open(file_on_disk.path().into(), vec![]).await.unwrap();
    write("keys: [");
    assert!(keys.reload().await.is_err() && keys.keys().find(KEY.as_bytes()).is_some());
    write("keys: []");
    assert!(keys.reload().await.is_ok() && keys.keys().find(KEY.as_bytes()).is_none());
}

#[test]
fn taking_out_the_last_entry_revokes_it() {
    assert_eq!(Keys::parse(&file("").replace("\n  ", "\n#  "), &[]).map(|keys| keys.count()), Ok(0));
}

#[test]
fn a_sandbox_belongs_to_its_owner_in_its_namespace_and_pools() {
    let lease = lease(1, 0);
    let belongs = |(namespace, owner, pool): (&str, &str, &str)| {
        let account =
            Account { namespace: namespace.into(), owner: owner.into(), pools: Some(vec![pool.into()]) };
        Sandbox::of(&lease).unwrap().belongs_to(&account)
    };
    let accounts =
        [("team", "ann", "base"), ("x", "ann", "base"), ("team", "x", "base"), ("team", "ann", "x")];
    assert_eq!(accounts.map(belongs), [true, false, false, false]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_damage_to_a_file_gets_its_key_quoted(at in 0..file("").len(), junk in "[-:\\[\\]{}&*!|>'\"#, \n\ta-z]{1,6}") {
        let mut text = file("");
        text.insert_str(at, &junk);
        if let Err(problem) = Keys::parse(&text, &[]) {
            prop_assert!(!problem.contains("e2b_0") && !problem.contains("8899"), "{}", problem);
        }
    }
}
