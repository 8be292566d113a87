//! The built-in cells, on real files and processes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use apiary_bee::cells::Workspace;
use apiary_bee::{Ask, Bee, Decision, Grant, Launch, NoteKind, Outcome, json};
use tokio::io::AsyncReadExt;

use crate::script::{Script, assert_errors, notes, soon};

/// A root, beside a file that no bee may reach.
struct Site {
    folder: tempfile::TempDir,
    root: PathBuf,
    timeout: Duration,
}

impl Site {
    fn with(files: &[(&str, &str)]) -> Site {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("root");
        fs::create_dir(&root).unwrap();
        for (path, text) in files.iter().chain(&[("../secret", "hidden treasure")]) {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        Site { folder, root, timeout: Duration::from_secs(60) }
    }

    fn launch(&self, script: &Script) -> Launch {
        let workspace = Workspace::open(&self.root).unwrap().commands(self.timeout, |line, _, _| {
            let mut shell = Command::new("sh");
            shell.args(["-c", line]);
            Ok(shell)
        });
        script.skep().run("top").inside(&workspace.cell(), ".".into())
    }

    async fn run(&self, plan: impl IntoIterator<Item = Decision>) -> Bee {
        soon(self.launch(&Script::of("top", plan))).await.unwrap().queen
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn fifo(&self) -> PathBuf {
        assert!(Command::new("mkfifo").arg(self.root.join("fifo")).status().unwrap().success());
        self.root.join("fifo")
    }
}

fn open(path: &str) -> Decision {
    Decision::new("open", json!({ "path": path }))
}

fn search(pattern: &str, path: &str) -> Decision {
    Decision::new("search", json!({ "pattern": pattern, "path": path }))
}

fn edit(old: &str, new: &str) -> Decision {
    Decision::new("edit", json!({ "old": old, "new": new }))
}

fn create(path: &str) -> Decision {
    Decision::new("create", json!({ "path": path, "content": "new" }))
}

fn run(command: &str) -> Decision {
    Decision::new("run", json!({ "command": command }))
}

#[tokio::test]
async fn a_folder_lists_its_names_and_a_file_is_read_by_page() {
    let long = "a line of é\n".repeat(1000) + &"é".repeat(5000);
    let site = Site::with(&[("src/long", &long), ("b", "")]);
    let script = Script::of(
        "top",
        (1..=5).map(|page| Decision::new("open", json!({ "path": "./src/../src/long", "page": page }))),
    );
    assert_errors(&site.launch(&script).await.unwrap().queen, &["the last page of ./src/../src/long is 4"]);
    let shown: Vec<_> = script.seen("top").into_iter().map(|seen| seen.view.content).collect();
    assert_eq!(shown[0], "folder ., page 1 of 1\nb\nsrc/\n");
    assert!(shown[2].starts_with("file src/long, page 2 of 4\na line"));
    assert_eq!(shown[1..5].iter().map(|page| page.split_once('\n').unwrap().1).collect::<String>(), long);
}

#[tokio::test]
async fn a_search_respects_ignore_files_however_they_were_saved() {
    let names = ["a.txt", "a.log", "out/b", ".git/c", "src/keep.log", "src/drop.log", "src/d.tmp"]
        .map(|name| (name, "x\n A Needle\r\n"));
    let rules = [
        (".gitignore", "\u{feff}*.log\r\n\r\n/out/\r\n"),
        ("src/.gitignore", "!keep.log"),
        ("src/.ignore", "*.tmp"),
        ("binary", "needle\0"),
    ];
    let queen = Site::with(&[&names[..], &rules].concat())
        .run([search("needle$", ""), search("needle", "src"), search("NEEDLE", ""), search("(", "")])
        .await;
    let found = notes(&queen, NoteKind::Observed);
    assert_eq!(found[0], "Lines that match `needle$`:\na.txt (page 1): A Needle\nsrc/keep.log (page 1): A Needle");
    assert_eq!(
        found[1..],
        ["Lines that match `needle`:\nsrc/keep.log (page 1): A Needle", "No line in . matches `NEEDLE`."]
    );
    assert_errors(&queen, &["unclosed group"]);
}

#[tokio::test]
async fn an_edit_replaces_one_place_and_keeps_the_mode_the_mark_and_the_line_ends() {
    let site = Site::with(&[("f", "\u{feff}one\r\ntwo\r\ntwo\r\nend")]);
    fs::set_permissions(site.root.join("f"), fs::Permissions::from_mode(0o750)).unwrap();
    let queen = site
        .run([
            edit("one", "1"),
            open("f"),
            edit("two", "2"),
            edit("six", "6"),
            edit("one\ntwo", "1\n2"),
            edit("end", ""),
        ])
        .await;
    assert_errors(&queen, &["no such action", "more than once", "not in the file"]);
    assert_eq!((site.read("f").as_str(), &queen.state["text"]), ("\u{feff}1\r\n2\r\ntwo\r\n", &json!("1\n2\ntwo\n")));
    assert_eq!(fs::metadata(site.root.join("f")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn create_makes_folders_and_overwrites_nothing() {
    let site = Site::with(&[("old", "old")]);
    assert_errors(&site.run([create("a/b/c"), create("old")]).await, &["old exists"]);
    assert_eq!([site.read("a/b/c"), site.read("old")], ["new", "old"]);
}

#[tokio::test]
async fn scouts_cannot_write_and_parallel_workers_lose_no_edit() {
    let site = Site::with(&[("f", "a b c")]);
    let tasks = json!([{ "goal": "a", "as": "worker" }, { "goal": "b", "as": "worker" }, { "goal": "c" }]);
    let script = Script::of("top", [open("f"), Decision::new("dispatch_all", json!({ "tasks": tasks }))]);
    let script = script.and("a", [edit("a", "1")]).and("b", [edit("b", "2")]).and("c", [edit("c", "3")]);
    site.launch(&script).await.unwrap();
    assert_eq!(site.read("f"), "1 2 c");
    assert_eq!(script.seen("c")[0].actions, ["open", "search", "dispatch", "dispatch_all", "resolve"]);
}

#[tokio::test]
async fn a_bee_without_read_is_shown_nothing_and_there_is_no_command_unless_one_is_set_up() {
    let (site, script) = (Site::with(&[]), Script::default());
    assert_eq!(site.launch(&script).keys(["write"]).await.unwrap().result.outcome, Outcome::Blocked);
    script
        .skep()
        .run("top")
        .inside(&Workspace::open(&site.root).unwrap().cell_without_dispatch(), ".".into())
        .await
        .unwrap();
    assert_eq!(
        script.seen("top").iter().map(|seen| seen.actions.join(" ")).collect::<Vec<_>>(),
        ["open search create resolve"]
    );
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_root() {
    let site = Site::with(&[("inside", "plain")]);
    let outside = site.folder.path().join("secret");
    for (link, target) in [
        ("up", ".."),
        ("near", "../secret"),
        ("far", outside.to_str().unwrap()),
        ("dangling", "../made"),
        ("fine", "inside"),
    ] {
        symlink(target, site.root.join(link)).unwrap();
    }
    site.fifo();
    let paths = ["../secret", outside.to_str().unwrap(), "up/secret", "up", "near", "far", "fifo"];
    let tries = paths.into_iter().flat_map(|path| [open(path), search("hidden", path)]);
    let plan = tries.chain(["../made", "up/made", "up/new/made", "dangling"].map(create));
    let script = Script::of("top", plan.chain([search("hidden", ""), open("fine"), edit("plain", "edited")]));
    let queen = soon(site.launch(&script)).await.unwrap().queen;
    assert_errors(&queen, &[""; 18]);
    assert!(script.seen("top").iter().all(|seen| !seen.text.contains("treasure")));
    assert_eq!((fs::read_dir(site.folder.path()).unwrap().count(), site.read("inside").as_str()), (2, "edited"));
}

#[tokio::test]
async fn a_link_that_is_swapped_while_a_bee_reads_leads_out_no_more() {
    let (site, done) = (Site::with(&[("real/secret", "plain")]), std::sync::Arc::new(AtomicBool::new(false)));
    let (root, stop) = (site.root.clone(), done.clone());
    let swapper = std::thread::spawn(move || {
        for target in ["real", ".."].iter().cycle().take_while(|_| !stop.load(Ordering::Relaxed)) {
            symlink(target, root.join("next")).and_then(|()| fs::rename(root.join("next"), root.join("door"))).unwrap();
        }
    });
    let script = Script::of("top", (0..100).flat_map(|_| [open("door/secret"), search("hidden", "door")]));
    let comb = soon(site.launch(&script).max_steps(201)).await;
    done.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(comb.unwrap().decisions, 201);
    assert!(script.seen("top").iter().all(|seen| !seen.text.contains("treasure")));
}

#[tokio::test]
async fn no_write_leaves_the_grants_writable_folders() {
    let site = Site::with(&[("docs/a", "a"), ("src/b", "b")]);
    symlink("../src", site.root.join("docs/link")).unwrap();
    let grant = Grant::root().narrow(&Ask { writable: Some(vec![site.root.join("docs")]), ..Ask::default() }).unwrap();
    let plan = [create("docs/c"), create("src/c"), create("docs/link/c"), open("docs/link/b"), edit("b", "x")];
    let queen = site.launch(&Script::of("top", plan)).grant(&grant).await.unwrap().queen;
    assert_errors(&queen, &["outside your writable folders", "docs/link/c", "docs/link/b"]);
    assert_eq!([site.read("docs/c"), site.read("src/b")], ["new", "b"]);
}

#[tokio::test]
async fn a_command_runs_in_the_root_and_its_output_is_bounded() {
    let queen = Site::with(&[]).run([run("echo out; echo err >&2; cat; touch made; exit 3"), run("seq 100000")]).await;
    assert!(queen.log[0].text.ends_with("\nout\nerr\n[exit status: 3]"), "{:?}", queen.log[0]);
    let long = &queen.log[1].text;
    assert!(
        long.len() < 8200
            && long.contains("\n1\n2\n")
            && long.contains("bytes left out")
            && long.contains("\n100000\n")
    );
    assert_eq!(queen.state["text"], "made\n");
}

#[tokio::test]
async fn a_command_is_killed_at_its_timeout() {
    let site = Site { timeout: Duration::from_millis(50), ..Site::with(&[]) };
    assert!(site.run([run("sleep 100")]).await.log[0].text.ends_with("[killed, because it ran for longer than 50ms]"));
}

#[tokio::test]
async fn an_estop_kills_a_command_and_what_it_started() {
    let site = Site::with(&[]);
    let mut fifo = tokio::net::unix::pipe::OpenOptions::new().open_receiver(site.fifo()).unwrap();
    let writer = tokio::net::unix::pipe::OpenOptions::new().open_sender(site.root.join("fifo")).unwrap();
    let started = site.launch(&Script::of("top", [run("(echo; sleep 100) > fifo & wait")])).start().await.unwrap();
    soon(fifo.read_u8()).await.unwrap();
    drop(writer);
    started.estop().await.unwrap();
    assert_eq!(soon(fifo.read(&mut [0])).await.unwrap(), 0, "the pipe ends when its last writer is dead");
}

#[tokio::test]
async fn nothing_in_a_git_folder_is_written_by_any_name() {
    let site = Site::with(&[(".git/config", "[core]")]);
    symlink(".git", site.root.join("folder")).unwrap();
    symlink(".git/config", site.root.join("file")).unwrap();
    let create = |path| Decision::new("create", json!({ "path": path, "content": "x" }));
    let edit = Decision::new("edit", json!({ "old": "core", "new": "x" }));
    let plan = [create(".git/new"), create("sub/.GIT"), create("folder/hooks/new"), open("file"), edit];
    assert_errors(&site.run(plan).await, &["git runs"; 4]);
    assert_eq!((site.read(".git/config"), fs::read_dir(site.root.join(".git")).unwrap().count()), ("[core]".into(), 1));
}
