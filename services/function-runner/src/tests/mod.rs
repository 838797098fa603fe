mod binaries;
mod flags;
mod images;
mod logins;
mod manifests;
mod outputs;
mod pools;
mod stand_in;
mod tags;

use clap::Parser;

use crate::image::{Image, Prefix};
use crate::{Args, respell};

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    args: Args,
}

fn args(line: &str) -> Result<Args, clap::Error> {
    let words = ["serve", "function-runner", "--wrapper-image=example.com/warmpod:1"];
    let words = respell(words.into_iter().chain(line.split_whitespace()).map(Into::into));
    Line::try_parse_from(&words[1..]).map(|line| line.args)
}

fn prefix() -> Prefix {
    "example.com/fn".parse().unwrap()
}

fn image(name: &str) -> Image {
    Image::parse(name, &prefix()).unwrap()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
