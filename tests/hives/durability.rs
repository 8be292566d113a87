//! Scenarios of lost and doubled work: many writers, schedules and timers, under kills of the node.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use apiary_protocol::board::Item;
use apiary_rig::{Rig, eventually, size};
use serde_json::json;

use crate::{InHive, rig, shop};

/// Kills the node this often, each time at a seeded moment after it serves, and then says so.
pub(crate) fn storm(rig: &Rig, kills: usize, most_ms: u64, over: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..kills {
        rig.ok(&["hive", "list"]);
        thread::sleep(Duration::from_millis(random.u64(..most_ms)));
        rig.kill_node();
    }
    over.store(true, Relaxed);
}

#[test]
fn every_acknowledged_write_survives_and_each_item_has_one_claimant() {
    let (rig, over) = (shop::plain(), AtomicBool::new(false));
    let client = |number: usize| {
        let (mut added, mut claimed) = (Vec::new(), Vec::new());
        while !over.load(Relaxed) || claimed.is_empty() {
            added.push(rig.json::<Item>(&["board", "add", "wish", &format!("{number}.{}", added.len())]));
            for item in rig.json::<Vec<Item>>(&["board", "ready", "--limit", "1"]) {
                let claim =
                    rig.output(&["board", "move", &item.id, "granted", "--revision", &item.revision.to_string()]);
                assert!(matches!(claim.status.code(), Some(0 | 3)), "{claim:?}");
                claimed.extend(claim.status.success().then_some(item.id));
            }
        }
        (added, claimed)
    };
    let (added, claimed): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let clients: Vec<_> = (0..size(4, 20)).map(|number| scope.spawn(move || client(number))).collect();
        storm(&rig, size(5, 50), 150, &over);
        clients.into_iter().map(|client| client.join().unwrap()).unzip()
    });
    let (mut added, mut claimed, items) = (added.concat(), claimed.concat(), rig.items());
    added.sort_by(|one, other| one.id.cmp(&other.id));
    let stored: BTreeSet<_> = items.iter().map(|item| (&item.id, &item.title)).collect();
    assert_eq!(added.iter().map(|item| (&item.id, &item.title)).collect::<Vec<_>>(), Vec::from_iter(stored));
    claimed.sort();
    let granted: BTreeSet<_> =
        items.iter().filter(|item| item.state == "granted").map(|item| item.id.clone()).collect();
    assert_eq!(claimed, Vec::from_iter(granted));
}

#[test]
fn a_write_that_the_disk_refuses_is_not_acknowledged_and_leaves_no_trace() {
    let rig = shop::plain();
    let node = rig.process(apiary_custody::Role::Node).pid.to_string();
    let limit = |bytes: &str| {
        let status =
            std::process::Command::new("prlimit").args(["--pid", &node, &format!("--fsize={bytes}:")]).status();
        assert!(status.unwrap().success());
    };
    let first = rig.add("wish", &[]);
    limit("1");
    crate::has(rig.fails(1, &["board", "add", "wish", "Lost"]), "nothing was changed");
    rig.fails(1, &["board", "move", &first, "granted"]);
    assert_eq!(rig.items().iter().map(|item| (&*item.id, &*item.state)).collect::<Vec<_>>(), [(&*first, "new")]);
    limit("unlimited");
    rig.ok(&["board", "move", &first, "granted"]);
    rig.kill_node();
    assert_eq!(rig.items().iter().map(|item| &*item.state).collect::<Vec<_>>(), ["granted"]);
}

#[test]
fn schedules_and_timers_fire_once_each_through_kills() {
    let (rig, mut playbook) = (rig(), shop::playbook());
    playbook["schedules"] = json!([{ "name": "often", "cron": "* * * * * *", "create": { "type": "wish" } }]);
    playbook["workflows"]["wish"]["transitions"] =
        json!([{ "from": "new", "to": "granted", "on": { "after": "PT1S" } }]);
    shop::open(&rig, &playbook, shop::SEND);
    storm(&rig, size(6, 40), 700, &AtomicBool::default());
    let ended = || rig.json::<Vec<Item>>(&["board", "list", "--state", "granted"]);
    let cells: Vec<_> = eventually("three firings", || Some(ended()).filter(|items| items.len() >= 3))
        .iter()
        .map(|item| rig.cell(&item.id))
        .collect();
    let seconds: BTreeSet<_> = cells.iter().map(|cell| cell.history[0].at / 1000).collect();
    assert_eq!(seconds.len(), cells.len(), "two firings in one second: {cells:?}");
    for cell in cells {
        let moves: Vec<_> = cell.history.iter().filter(|one| one.kind == "moved").collect();
        assert!(moves.len() == 1 && moves[0].at >= cell.history[0].at + 1000, "{cell:?}");
    }
}
