//! What to start in the pod.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Error;

/// A terminal's size, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

/// It has no `Debug`, since a variable may be a secret.
#[derive(Clone, Default)]
pub struct Command {
    words: Vec<String>,
    env: BTreeMap<String, String>,
    workdir: Option<String>,
    has_stdin: bool,
    pub(crate) terminal: Option<Size>,
}

impl Command {
    /// The program and its arguments. No shell reads them, and a program without a slash is looked up in PATH.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Command {
        Command { words: words.into_iter().map(Into::into).collect(), ..Command::default() }
    }

    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Command {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn workdir(self, path: impl Into<String>) -> Command {
        Command { workdir: Some(path.into()), ..self }
    }

    /// Keeps standard input open for [`Control::input`](crate::Control::input). Else it is empty.
    pub fn with_stdin(self) -> Command {
        Command { has_stdin: true, ..self }
    }

    /// Runs it on a terminal, whose output comes as standard output.
    pub fn on_terminal(self, size: Size) -> Command {
        Command { terminal: Some(size), ..self }
    }

    pub(crate) fn request(&self) -> Result<Value, Error> {
        let (program, args) =
            self.words.split_first().ok_or_else(|| Error::Invalid("the command is empty".into()))?;
        let mut request =
            json!({"process": {"cmd": program, "args": args, "envs": self.env}, "stdin": self.has_stdin});
        if let Some(workdir) = &self.workdir {
            request["process"]["cwd"] = json!(workdir);
        }
        if let Some(size) = self.terminal {
            request["pty"] = json!({"size": size});
        }
        Ok(request)
    }
}
