//! Their command line.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use warmpod_model::parse_duration;

use super::ports::pod_port;

#[derive(Subcommand)]
pub enum PodCommand {
    /// Run a command in a lease's pod
    Exec(ExecArgs),
    /// Copy a file or a folder into a lease's pod, or out of it
    Cp {
        /// A path here, or LEASE:PATH in the pod. :PATH is in $WARMPOD_LEASE_ID, and - is standard input
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        source: String,
        /// Likewise. The copy goes into it if it is a folder or ends with /, and - is standard output
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        destination: String,
        /// Read or write as this account of the pod [default: the container's]
        #[arg(short, long, value_parser = user, value_name = "NAME")]
        user: Option<String>,
    },
    /// Forward local ports to a lease's pod
    #[command(override_usage = "warmpod port-forward [OPTIONS] [LEASE] <[LOCAL:]REMOTE>...")]
    PortForward {
        /// The lease's ID, the start of its ID, or a key of yours [default: $WARMPOD_LEASE_ID], and then ports: 3000, 8080:3000, or :3000 for any free one
        #[arg(required = true, value_name = "[LOCAL:]REMOTE")]
        words: Vec<String>,
        /// Where to listen, with commas between. Whoever can connect there reaches the pod's port
        #[arg(long = "address", default_value = "127.0.0.1", value_delimiter = ',', value_parser = address, value_name = "IP")]
        addresses: Vec<IpAddr>,
    },
    /// Print a URL at which a browser reaches a port of a lease's pod
    #[command(allow_missing_positional = true)]
    Url {
        /// The lease's ID, the start of its ID, or a key of yours [default: $WARMPOD_LEASE_ID]
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        lease: Option<String>,
        /// The port in the pod
        #[arg(value_parser = pod_port)]
        port: u16,
        /// How long the URL works, while the lease lasts [default: 1h]
        #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
        ttl: Option<Duration>,
    },
}

#[derive(Args)]
pub struct ExecArgs {
    /// The lease's ID, the start of its ID, or a key of yours [default: $WARMPOD_LEASE_ID]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub lease: Option<String>,
    /// Pass standard input to the command
    #[arg(short = 'i', long)]
    pub stdin: bool,
    /// Run it on a terminal
    #[arg(short, long)]
    pub tty: bool,
    /// A variable for the command; repeat it for more. A name alone passes its value here on
    #[arg(short, long, value_parser = variable, value_name = "NAME[=VALUE]")]
    pub env: Vec<(String, String)>,
    /// The folder in which it starts
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), value_name = "PATH")]
    pub cwd: Option<String>,
    /// Run it as this account of the pod [default: the container's]
    #[arg(short, long, value_parser = user, value_name = "NAME")]
    pub user: Option<String>,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    match (name.trim(), value) {
        ("", _) => Err("the name is empty"),
        (name, Some(value)) => Ok((name.into(), value.into())),
        (name, None) => Ok((name.into(), std::env::var(name).map_err(|_| "it has no value, and none here")?)),
    }
}

fn user(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("the name is empty"),
        name if name.contains(':') => Err("give the account alone, without a group"),
        name => Ok(name.into()),
    }
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    match text.trim() {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        text => text.trim_matches(['[', ']']).parse().map_err(|_| "it must be an IP address, or localhost"),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(subcommand)]
        command: PodCommand,
    }

    fn parse(line: &str) -> Option<PodCommand> {
        Line::try_parse_from(format!("warmpod {line}").split(' ')).ok().map(|line| line.command)
    }

    #[test]
    fn the_lease_may_be_left_out_but_not_empty() {
        let Some(PodCommand::Exec(args)) = parse("exec -it -- sh -c -i") else { panic!("it is refused") };
        assert_eq!((args.lease, args.stdin, args.tty, args.command.len()), (None, true, true, 3));
        assert!(matches!(parse("url 80"), Some(PodCommand::Url { lease: None, port: 80, .. })));
        assert!(matches!(parse("url abc 80"), Some(PodCommand::Url { lease: Some(_), port: 80, .. })));
        for wrong in ["exec  -- sh", "exec abc sh", "exec abc --", "url abc", "url  80", "url abc 0"] {
            assert!(parse(wrong).is_none(), "{wrong}");
        }
    }

    #[test]
    fn a_variable_keeps_its_value_as_typed_or_takes_it_from_here() {
        assert_eq!(variable(" A = b=c "), Ok(("A".into(), " b=c ".into())));
        assert_eq!(variable("A="), Ok(("A".into(), String::new())));
        assert_eq!(variable("PATH"), Ok(("PATH".into(), std::env::var("PATH").unwrap())));
        assert!(variable("=b").is_err() && variable("WARMPOD_NOBODY_SETS_THIS").is_err());
    }
}
