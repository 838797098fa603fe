//! `warmpod cp`.

use tokio::io::AsyncWriteExt;

use super::{User, end_of, send};
use crate::prelude::*;

const TREE: &str = r"
rm -rf tree back; warmpod exec $L -- rm -rf /home/user/tree
mkdir -p tree/{empty,private,bin,many} back
head -c 3000000 /dev/urandom >tree/noise
touch tree/many/{1..40} 'tree/a b+%41&#?:é'$'\n'
echo 'echo ran' >tree/bin/tool
echo mine >tree/private/key
ln -s ../private/key tree/bin/link
ln -s private tree/folder-link
ln -s ./folder-link/key tree/chain
ln -s nothing tree/dangling
chmod 775 tree/bin/tool; chmod 400 tree/private/key; chmod 700 tree/private
";

pub async fn a_folder_comes_back_as_it_went(user: &User<'_>) {
    user.output(TREE).await;
    // The second time, everything is there already.
    user.output(
        "umask 0; for _ in 1 2; do warmpod cp --user user tree $L:; warmpod cp $L:/home/user/tree/ back; done",
    )
    .await;
    let listing = async |folder| user.output(&format!(r"find {folder} -printf '%P %y %m %l\n' | sort")).await;
    assert_eq!(listing("back/tree").await, listing("tree").await);
    user.output("diff -r --no-dereference tree back/tree").await;
    let script = "warmpod exec $L --cwd /home/user/tree -- stat -c '%u %a' bin/tool private";
    assert_eq!(user.output(script).await, "1000 775\n1000 700\n");

    let script =
        "umask 027; echo old >back/old; chmod 600 back/old; warmpod cp $L:/home/user/tree/bin/tool back/old
        warmpod cp $L:/home/user/tree back/masked; stat -c %a back/old back/masked/bin back/masked/bin/tool";
    assert_eq!(user.output(script).await, "600\n750\n750\n");

    let script = "warmpod cp tree/bin/tool $L:/tmp/new/; warmpod cp $L:/tmp/new/tool back/a/b; back/a/b";
    assert_eq!(user.output(script).await, "ran\n");
    user.output("warmpod cp - $L:/tmp/piped <tree/noise; warmpod cp $L:/tmp/piped - | cmp - tree/noise")
        .await;
    assert_eq!(user.output("warmpod cp $L:/tmp/piped - | head -c 1 | wc -c").await, "1\n");

    user.output("warmpod exec $L --cwd /home/user/tree/bin -- sh -c 'mkfifo pipe; ln -s /etc outside'").await;
    user.assert_fails("warmpod cp $L:/home/user/tree/bin/. back/bin", 1, "except for the 3 named above")
        .await;
    assert_eq!(user.output("ls -A back/bin").await, "tool\n");
}

pub async fn a_failed_copy_destroys_nothing(user: &User<'_>) {
    user.output("echo old >old; warmpod cp old $L:/tmp/kept/").await;
    user.assert_fails("warmpod cp $L:/nowhere old", 1, "/nowhere").await;
    user.assert_fails("warmpod cp nowhere $L:/tmp/kept/old", 1, "cannot read nowhere").await;
    user.assert_fails("head -c 20000000 /dev/zero | warmpod cp -u user - $L:/tmp/kept/old", 1, "denied")
        .await;

    let mut child = user.spawn("warmpod cp - $L:/tmp/kept/old");
    let mut input = child.stdin.take().unwrap();
    input.write_all(&vec![7; 20 << 20]).await.unwrap();
    send(child.id().unwrap(), Signal::SIGINT);
    assert_eq!(end_of(child).await, (Some(130), String::new()));
    let script = "cat old; warmpod exec $L --cwd /tmp/kept -- sh -c 'ls -A; head -c 9 old'";
    eventually("only the old file is there", async || user.output(script).await == "old\nold\nold\n").await;
}
