//! `warmpod exec -it`, on a pseudo-terminal that `script` makes.

use tokio::io::{AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use super::{User, send};
use crate::command::{lines, read_until};
use crate::prelude::*;

const SESSION: &str = r#"
stty cols 100 rows 30
before=$(stty -g)
sh -c 'echo "opened $(tty) $$"; exec warmpod exec -it $L -- sh -c "echo begun; exec sh -s interactive"'
echo "ended with $? and $([ "$before" = "$(stty -g)" ] && echo restored || echo raw)"
"#;

/// With a shell in the pod on it.
pub struct Terminal {
    script: Child,
    screen: Lines<BufReader<ChildStdout>>,
    device: String,
    /// Of `warmpod`.
    pid: u32,
}

impl Terminal {
    pub async fn open(user: &User<'_>) -> Terminal {
        std::fs::write(user.stack.folder.join("session"), SESSION).unwrap();
        let mut script = user.spawn("script --quiet --command 'sh session' /dev/null");
        let mut screen = lines(script.stdout.take());
        let line = read_until(&mut screen, "opened").await;
        let words = Vec::from_iter(line.split_whitespace());
        read_until(&mut screen, "begun").await;
        Terminal { script, screen, device: words[1].into(), pid: words[2].parse().unwrap() }
    }

    async fn press(&mut self, keys: &str) {
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).await.unwrap();
    }

    pub async fn assert_ends_restored(mut self, code: i32) {
        assert_says(&read_until(&mut self.screen, "ended with").await, &format!("with {code} and restored"));
    }
}

pub async fn keys_and_sizes_are_passed_on_and_the_terminal_is_restored(user: &User<'_>) {
    let mut terminal = Terminal::open(user).await;
    assert_says(&cluster::run("stty", &["-F", &terminal.device]), "-icanon");
    terminal.press("echo $TERM $(stty size)\r").await;
    read_until(&mut terminal.screen, "xterm-256color 30 100").await;

    cluster::run("stty", &["-F", &terminal.device, "cols", "123"]);
    terminal.press("sh -c 'until stty size | grep 123; do sleep 0.1; done'\r").await;
    read_until(&mut terminal.screen, "30 123").await;
    terminal.press("python3 -c 'import time; [print(8 ** 8) or time.sleep(1) for _ in range(600)]'\r").await;
    read_until(&mut terminal.screen, "16777216").await;
    terminal.press("\x03").await;
    read_until(&mut terminal.screen, "KeyboardInterrupt").await;
    terminal.press("exit 5\r").await;
    terminal.assert_ends_restored(5).await;

    let terminal = Terminal::open(user).await;
    send(terminal.pid, Signal::SIGTERM);
    terminal.assert_ends_restored(143).await;
    user.wait_until_none_runs("sh -s interactive").await;
}
