//! Backups, and the stores of earlier releases.

use std::{fs, path::Path};

use stridegate::api::{self, Reason};
use stridegate_engine::SECOND;
use stridegate_server::{Clock, offline};
use stridegate_tests::*;

/// Stores something in every table, and returns the store with the time of its last sample.
async fn filled(rig: Rig) -> (Site, i64) {
    rig.enroll("alice", &wearer_of_two(1)).await;
    for (name, seed, method) in [("bob", 2, "arm-swing"), ("carol", 3, "boosted-trees")] {
        let open = api::OpenEnrollmentRequest { method: method.into(), ..opening(name) };
        rig.admin.enroll(open, [(&person(seed).walk(0.0..12.0)).into()], "").await.unwrap();
    }
    let open = api::OpenEnrollmentRequest { gateway: "admin".into(), ..opening("dan") };
    rig.admin.enrollments().open_enrollment(open).await.unwrap();
    rig.walk(&Device::new(&rig.admin, "dan", "phone"), &person(4), 12.0).await;
    rig.inline(&rig.fresh(&wearer_of_two(2), 6.0), "key").await.unwrap();
    let phone = rig.device("phone");
    for _ in 0..2 {
        rig.walk(&phone, &wearer_of_two(1), 40.0).await;
    }
    let now = rig.clock.now();
    (rig.stop().await, now)
}

async fn check_restored(site: Site, now: i64) {
    let clock = Clock::default();
    clock.step(now + SECOND - clock.now());
    let rig = Rig::on(site, clock).await;
    assert_eq!(rig.reason("phone").await, Reason::Match);
    assert_eq!(rig.show("alice").await.devices[0].failures, 1);
    rig.play(&rig.device("replayer"), wearer_of_two(1).walk(130.0..140.0)).await.unwrap();
    assert_eq!(rig.reason("replayer").await, Reason::Replay);
    rig.play(&rig.device("phone"), wearer_of_two(1).walk(900.0..910.0)).await.unwrap();
    assert_eq!(rig.reason("phone").await, Reason::Match);
    for (name, method) in [("bob", "arm-swing"), ("carol", "boosted-trees")] {
        assert_eq!(rig.show(name).await.model.unwrap().method, method);
    }
    let finishing = api::FinishEnrollmentRequest { subject: "dan".into(), ..Default::default() };
    rig.admin.enrollments().finish_enrollment(finishing).await.unwrap();
    rig.enroll("newcomer", &person(5)).await;
}

#[tokio::test]
async fn a_backup_of_the_embedded_database_restores_to_the_same_answers() {
    let (site, now) = filled(Rig::on(Site::embedded(), Clock::default()).await).await;
    let dump = site.dump().await;
    if let Some(folder) = std::env::var_os("STRIDEGATE_TEST_SAVE_STORE") {
        for (name, content) in [("backup", &dump), ("master.key", &site.key()), ("time", &now.to_string())] {
            fs::write(Path::new(&folder).join(name), content).unwrap();
        }
    }

    let other = Site::new().await;
    let restore = async |text: &str| {
        offline::restore(&other.settings().storage, other.write("given", text).as_ref()).await
    };
    let cut_short = dump.rsplit_once("sha256:").unwrap().0;
    for (text, fault) in
        [(cut_short, "cut short"), (&dump.replacen("\"failures\":1", "\"failures\":0", 1), "damaged")]
    {
        assert!(format!("{:#}", restore(text).await.unwrap_err()).contains(fault));
        assert!(!other.path("data").exists());
    }
    let restored = other.restore(&dump, &site.key()).await;
    let again = offline::restore(&restored.settings().storage, &restored.path("backup")).await;
    assert!(again.unwrap_err().to_string().contains("in use already"));
    check_restored(restored, now).await;
}

/// To add a release: `STRIDEGATE_TEST_SAVE_STORE=$PWD/tests/stores/VERSION cargo test --release backup`.
#[tokio::test]
async fn the_small_store_of_every_release_opens() {
    let releases: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/stores")).unwrap().collect();
    assert!(!releases.is_empty());
    for release in releases {
        let folder = release.unwrap().path();
        let [dump, key, time] =
            ["backup", "master.key", "time"].map(|name| fs::read_to_string(folder.join(name)).unwrap());
        check_restored(Site::new().await.restore(&dump, &key).await, time.parse().unwrap()).await;
    }
}
