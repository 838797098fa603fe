//! Starting the adapters, which are clients of a stack.

use std::process::Command;

use crate::{Process, Stack, binary, free_port};

impl Stack {
    /// Starts one more replica of an adapter, with the chart's rights, and waits until it is ready.
    /// The scenario's end checks its log, as it does the services'.
    pub async fn adapter(&self, service: &str, args: &[&str]) -> Process {
        self.adapter_of(&self.urls[0], service, args).await
    }

    /// The same, with the lease API at this URL.
    pub async fn adapter_of(&self, api: &str, service: &str, args: &[&str]) -> Process {
        let (kubeconfig, token) =
            (self.folder.join(format!("{service}.kubeconfig")), self.folder.join(format!("{service}.token")));
        if !kubeconfig.exists() {
            std::fs::write(&kubeconfig, self.kubernetes.enrol(service).await).expect("a file can be written");
            let value = self.kubernetes.token(service, &["warmpod"]).await;
            std::fs::write(&token, value).expect("a file can be written");
        }
        let (mut command, admin_port) = (Command::new(binary("warmpod")), free_port());
        command.args(["serve", service, "--admin-listen", &format!("127.0.0.1:{admin_port}")]).args(args);
        command.env("KUBECONFIG", kubeconfig).env("RUST_LOG", self.log_level);
        command.env("WARMPOD_URL", api).env("WARMPOD_TOKEN_FILE", token);
        let process =
            Process::new(format!("warmpod-{service}-{admin_port}"), command, &self.folder, admin_port);
        process.start().await;
        process
    }
}
