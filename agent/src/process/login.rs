//! E2B's SDK runs every command in a login shell, and the /etc/profile of Debian and Alpine sets PATH anew. That
//! would hide the tools of an image that has them in a virtual environment, /usr/local/go/bin or the like.

/// A profile that leaves one of these out means to.
const USUAL: [&str; 6] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// `script`, after commands that put back at the front each folder of `path` that the profile has dropped. They share
/// its first line, so that its line numbers hold.
pub fn keep_path(path: &str, script: &str) -> String {
    let own = path.rsplit(':').filter(|folder| !folder.is_empty() && !USUAL.contains(folder));
    let quoted = own.map(|folder| format!("'{}'", folder.replace('\'', r"'\''")));
    let restore =
        quoted.map(|folder| format!("case :$PATH: in *:{folder}:*) ;; *) PATH={folder}:$PATH;; esac; "));
    restore.chain([script.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_script_is_left_alone_under_the_usual_path() {
        assert_eq!(keep_path(&USUAL.join(":"), "# a"), "# a");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::seeded() })]

        #[test]
        fn any_folder_is_put_back_as_text(folder in r#"/[a-c '"$`\\*;()\n]{1,8}"#) {
            let script = keep_path(&format!("{folder}:/second:/kept:/bin"), r#"printf %s "$PATH""#);
            let output = Command::new("/bin/sh").args(["-c", &script]).env("PATH", "/bin:/kept").output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{folder}:/second:/bin:/kept"));
        }
    }
}
