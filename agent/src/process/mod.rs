//! The Process service.

mod login;
mod output;
mod running;
mod spawn;
mod wire;

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};

use self::running::Process;
use self::wire::{About, InputEvent, Selector, Start};
use crate::children::Children;
use crate::connect::{self, Messages, Replies};
use crate::error::{Code, Result};
use crate::http::{Request, Response};
use crate::lease::Lease;
use crate::user::User;
use crate::work;

const LIMIT: usize = 1024;

static ROOM: Semaphore = Semaphore::const_new(LIMIT);

pub struct Processes {
    children: &'static Children,
    lease: Arc<Lease>,
    /// Oldest first. One stays here after its end until its readers have its output.
    started: Mutex<Vec<Arc<Process>>>,
}

type Followed = (Arc<Process>, mpsc::Receiver<Bytes>);

impl Processes {
    pub fn new(children: &'static Children, lease: Arc<Lease>) -> Processes {
        Processes { children, lease, started: Mutex::default() }
    }

    pub async fn call(self: Arc<Self>, method: &str, request: Request) -> Result<Response> {
        match method {
            "Start" => {
                let user = User::of(&request)?;
                connect::stream(request, |message, replies| async move {
                    follow(self.start(message, user).await?, replies).await
                })
                .await
            }
            "Connect" => {
                connect::stream(request, |about: About, replies| async move {
                    let process = self.find(&about.process)?;
                    follow((process.clone(), process.readers.add()), replies).await
                })
                .await
            }
            "List" => connect::unary(request, async |_: About| Ok(self.list())).await,
            "StreamInput" => {
                connect::consume(request, async |messages| self.stream_input(messages).await).await
            }
            "SendInput" => {
                self.act(request, async |process, about| process.write(&about.input.bytes()?).await).await
            }
            "SendSignal" => {
                self.act(request, async |process, about| process.signal(about.signal()?).await).await
            }
            "CloseStdin" => self.act(request, async |process, _| process.close_stdin().await).await,
            "Update" => {
                self.act(request, async |process, about| about.pty.map_or(Ok(()), |pty| process.resize(pty)))
                    .await
            }
            _ => Err(Code::Unimplemented.because(format!("the Process service has no method {method}"))),
        }
    }

    async fn act(
        &self,
        request: Request,
        act: impl AsyncFnOnce(Arc<Process>, About) -> Result<()>,
    ) -> Result<Response> {
        connect::unary(request, async |about: About| {
            act(self.find(&about.process)?, about).await.map(|()| json!({}))
        })
        .await
    }

    /// The process lives in a task of its own, so a caller that hangs up at any moment leaves it listed and drained.
    async fn start(self: Arc<Self>, start: Start, user: Arc<User>) -> Result<Followed> {
        let full =
            |_| Code::ResourceExhausted.because(format!("the limit of {LIMIT} running commands is reached"));
        let permit = ROOM.try_acquire().map_err(full)?;
        let (sender, followed) = oneshot::channel();
        work::spawn(async move {
            let (process, outlets) = match self.spawn(start, user).await {
                Ok((process, outlets)) => (Arc::new(process), outlets),
                Err(error) => return drop(sender.send(Err(error))),
            };
            self.started.lock().unwrap().push(process.clone());
            drop(sender.send(Ok((process.clone(), process.readers.add()))));
            process.forward(outlets).await;
            self.started.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &process));
            drop(permit);
        });
        followed.await.map_err(|_| Code::Internal.because("the agent failed to start the process"))?
    }

    async fn spawn(&self, start: Start, user: Arc<User>) -> Result<(Process, running::Outlets)> {
        let (lease, acting) = (self.lease.clone(), user.clone());
        let spawn =
            move || spawn::spawn(&start, &acting, lease.env()).map(|(id, streams)| (id, (streams, start)));
        let (child, (streams, start)) = self.children.spawn(&user, spawn).await?;
        Process::new(child, streams, start.process, start.tag)
    }

    fn running(&self) -> Vec<Arc<Process>> {
        self.started.lock().unwrap().iter().filter(|process| !process.child.has_ended()).cloned().collect()
    }

    /// Of several with one tag, the newest.
    fn find(&self, selector: &Selector) -> Result<Arc<Process>> {
        let mut running = self.running().into_iter();
        let (found, name) = match selector {
            Selector { pid: Some(pid), .. } => {
                (running.find(|process| process.child.id() == *pid), format!("pid {pid}"))
            }
            Selector { tag: Some(tag), .. } => {
                (running.rfind(|process| process.tag == selector.tag), format!("tag {tag:?}"))
            }
            _ => return Err(Code::InvalidArgument.because("name a process by its pid or its tag")),
        };
        found.ok_or_else(|| Code::NotFound.because(format!("no running command has the {name}")))
    }

    fn list(&self) -> Value {
        let describe = |process: &Arc<Process>| {
            let mut info = json!({"pid": process.child.id(), "config": process.config});
            if let Some(tag) = &process.tag {
                info["tag"] = json!(tag);
            }
            info
        };
        json!({"processes": self.running().iter().map(describe).collect::<Vec<_>>()})
    }

    async fn stream_input(&self, mut messages: Messages) -> Result<()> {
        let mut process = None;
        while let Some(InputEvent { start, data }) = messages.next().await? {
            if let Some(start) = start {
                process = Some(self.find(&start.process)?);
            }
            if let Some(data) = data {
                let early =
                    || Code::InvalidArgument.because("input came before the `start` that names its process");
                process.as_ref().ok_or_else(early)?.write(&data.input.bytes()?).await?;
            }
        }
        Ok(())
    }
}

async fn follow((process, mut output): Followed, replies: Replies) -> Result<()> {
    replies.send(&wire::started(process.child.id())).await;
    let mut keepalives = replies.keepalives();
    loop {
        tokio::select! {
            frame = output.recv() => match frame {
                Some(frame) => replies.send_frame(frame).await,
                None => break,
            },
            _ = keepalives.tick() => replies.send(&wire::keepalive()).await,
        }
    }
    replies.send(&wire::ended(process.child.ended().await)).await;
    Ok(())
}
