//! The kubeconfig and the context that kubectl would use.

use std::path::PathBuf;

use anyhow::Context as _;
use kube::config::Kubeconfig;
use tokio::sync::Mutex;
use warmpod_runtime::kubernetes;

#[derive(clap::Args, Clone, Default)]
pub struct Selection {
    /// The kubeconfig, instead of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, instead of the current one
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
}

/// One context, which stays the same if the user makes another one current while a command runs.
pub struct Context {
    pub name: String,
    pub namespace: Option<String>,
    files: Vec<PathBuf>,
    client: Mutex<Option<kube::Client>>,
}

impl Selection {
    pub fn is_stated(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// There is none if no flag asks for one and the kubeconfig is missing or has no current context.
    pub fn context(&self) -> anyhow::Result<Option<Context>> {
        let files = self.files();
        let kubeconfig = read(&files)?;
        let current = kubeconfig.current_context.clone();
        let Some(name) = self.context.clone().or(current) else {
            anyhow::ensure!(!self.is_stated(), "the kubeconfig has no current context: give --context");
            return Ok(None);
        };
        let found = kubeconfig.contexts.iter().find(|named| named.name == name);
        let found = found.and_then(|named| named.context.clone()).with_context(|| {
            format!("the kubeconfig has no context {name:?}; `kubectl config get-contexts` lists them")
        })?;
        let namespace = found.namespace.filter(|name| !name.is_empty());
        Ok(Some(Context { name, namespace, files, client: Mutex::default() }))
    }

    /// Like kubectl, it passes over a missing file unless the flag names it.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let mut files = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => Vec::from_iter(std::env::split_paths(&list)),
            None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        files.retain(|file| file.exists());
        files
    }
}

fn read(files: &[PathBuf]) -> anyhow::Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        let next = Kubeconfig::read_from(file).and_then(|mut next| {
            // kubectl writes an empty one into a new file, and that does not hide a later file's.
            next.current_context.take_if(|name| name.is_empty());
            merged.merge(next)
        });
        next.map_err(kubernetes::without_credentials)
            .with_context(|| format!("cannot read the kubeconfig {}", file.display()))
    })
}

impl Context {
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        let mut client = self.client.lock().await;
        match &*client {
            Some(client) => Ok(client.clone()),
            None => {
                let made = kubernetes::client_in(read(&self.files)?, &self.name).await;
                let made =
                    made.with_context(|| format!("cannot use the kubeconfig's context {}", self.name))?;
                Ok(client.insert(made).clone())
            }
        }
    }

    /// The next client reads the kubeconfig again, since the user may have logged in anew.
    pub async fn forget_client(&self) {
        *self.client.lock().await = None;
    }

    /// A new client runs the credential plugin again, so only refused credentials are worth one.
    pub(super) async fn note_failure(&self, error: &anyhow::Error) {
        if status_code(error) == Some(401) {
            self.forget_client().await;
        }
    }
}

/// The API server's, if the error is its answer.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref().and_then(kubernetes::Error::code)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: &str = "
current-context: a
clusters: [{name: one, cluster: {server: 'https://one.invalid'}}]
contexts: [{name: a, context: {cluster: one, namespace: team-a}}, {name: b, context: {cluster: one}}]
";

    fn chosen(text: &str, context: Option<&str>) -> anyhow::Result<(String, Option<String>)> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        let selection = Selection { kubeconfig: Some(file.path().into()), context: context.map(Into::into) };
        Ok(selection.context()?.map(|context| (context.name, context.namespace)).unwrap())
    }

    #[test]
    fn the_flag_or_else_the_current_context_gives_the_namespace() {
        for text in [TWO.to_owned(), format!("\u{feff}{}", TWO.replace('\n', "\r\n"))] {
            assert_eq!(chosen(&text, None).unwrap(), ("a".into(), Some("team-a".into())));
            assert_eq!(chosen(&text, Some("b")).unwrap(), ("b".into(), None));
        }
    }

    #[test]
    fn an_empty_current_context_does_not_hide_a_later_files() {
        let folder = tempfile::tempdir().unwrap();
        let files = [("first", "current-context: ''"), ("second", TWO)].map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        });
        assert_eq!(read(&files).unwrap().current_context.unwrap(), "a");
    }

    #[test]
    fn a_typo_is_reported_without_the_credentials_near_it() {
        let error = chosen("users:\n- name: a\n  user:\n    token: hunter2\n   as: b\n", None).unwrap_err();
        let said = warmpod_runtime::describe(error.as_ref());
        assert!(said.contains("line") && !said.contains("hunter2"), "{said}");
    }

    #[test]
    fn a_context_that_is_not_there_is_named() {
        assert!(chosen(TWO, Some("c")).unwrap_err().to_string().contains("no context \"c\""));
        let none_current = TWO.replace("current-context: a", "");
        assert!(chosen(&none_current, None).unwrap_err().to_string().contains("give --context"));
    }
}
