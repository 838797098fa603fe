//! `warmpod exec`, without a terminal.

use super::{User, end_of, send};
use crate::command::{lines, read_until};
use crate::prelude::*;

pub async fn streams_and_codes_are_passed_on(user: &User<'_>) {
    let script =
        r#"warmpod exec $L -- sh -c 'cat; printf %s "$0"; echo wrong >&2; exit 7' '-n $x; é' <<<unread"#;
    assert_eq!(user.run(script).await, (7, "-n $x; é".into(), "wrong\n".into()));
    let script = "B=here warmpod exec $L -e 'A=a b' --env B --cwd /tmp --user user -- sh -c 'echo $A $B $PWD $(id -u)'";
    assert_eq!(user.output(script).await, "a b here /tmp 1000\n");

    // More than all the buffers on the way hold, to a reader that comes late.
    user.output(
        "head -c 5000000 /dev/urandom >noise; warmpod exec -i $L -- cat <noise | (sleep 1; cmp - noise)",
    )
    .await;
    assert_eq!(user.output("warmpod exec -i $L -- head -n 2 < <(yes)").await, "y\ny\n");
    let script = "warmpod exec -i $L -- sh -c 'exec <&-; sleep 0.5; echo done' < <(yes)";
    assert_eq!(user.output(script).await, "done\n");
    let (code, output, errors) = user.run("echo piped | warmpod exec -it $L -- cat").await;
    assert_eq!((code, output.as_str()), (0, "piped\n"));
    assert_says(&errors, "standard input is not a terminal");

    assert_eq!(user.run("warmpod exec $L -- sh -c 'kill -9 $$'").await, (137, String::new(), String::new()));
    user.assert_fails("warmpod exec $L -- no-such-program", 127, "no-such-program").await;
    user.assert_fails("warmpod exec $L -- /etc/passwd", 126, "/etc/passwd").await;
    user.assert_fails("warmpod exec $L --cwd /nowhere -- true", 125, "/nowhere").await;
    user.assert_fails("warmpod exec $L --user nobody-at-all -- true", 125, "nobody-at-all").await;
    user.assert_fails("warmpod exec $L -- echo lost >/dev/full", 125, "cannot write the command's output")
        .await;
}

pub async fn the_command_does_not_outlive_exec(user: &User<'_>) {
    let script = "warmpod exec $L -- yes endless | head -n 1; echo ${PIPESTATUS[0]}";
    assert_eq!(user.run(script).await, (0, "endless\n141\n".into(), String::new()));
    user.wait_until_none_runs("yes endless").await;

    let traps = r#"trap "echo caught" INT; trap "exit 3" TERM; echo begun; while :; do sleep 0.1; done"#;
    for (signals, last, code) in [(1, Signal::SIGTERM, 3), (2, Signal::SIGINT, 130)] {
        let mut child = user.spawn(&format!("warmpod exec $L -- sh -c '{traps}' stubborn"));
        let mut output = lines(child.stdout.take());
        read_until(&mut output, "begun").await;
        assert_says(&user.output("warmpod exec $L -- ps -o args").await, "stubborn");
        for _ in 0..signals {
            send(child.id().unwrap(), Signal::SIGINT);
            read_until(&mut output, "caught").await;
        }
        send(child.id().unwrap(), last);
        assert_eq!(end_of(child).await.0, Some(code));
        user.wait_until_none_runs("stubborn").await;
    }
}
