//! The master key and subjects' keys, and their replacement.

use std::{collections::HashSet, fs};

use stridegate::api::{self, Reason};
use stridegate_server::{Server, offline};
use stridegate_tests::*;

use crate::privacy::lived_in;

/// Every sealed value of every subject, in whatever column, with its table and column.
fn sealed_values(dump: &str) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for (table, row) in dump.lines().filter_map(|line| line.split_once(" {")) {
        let row: serde_json::Map<_, _> = serde_json::from_str(&format!("{{{row}")).unwrap();
        for (column, value) in row.iter().filter(|_| !matches!(table, "tokens" | "settings" | "signing_keys"))
        {
            let bytes = value.as_str().filter(|text| text.starts_with("\\x"));
            values.extend(bytes.map(|bytes| (format!("{table}.{column}"), bytes.to_owned())));
        }
    }
    values
}

/// All that is held of alice's movement.
async fn movement(rig: &Rig) -> [serde_json::Value; 5] {
    let held = export(&rig.admin, "alice").await;
    ["models", "open_enrollment", "devices", "sketches", "enrolled_sketch"].map(|part| held[part].clone())
}

async fn rekey(rig: &Rig) {
    rig.admin.subjects().replace_key(api::ReplaceKeyRequest { subject: "alice".into() }).await.unwrap();
}

#[tokio::test]
async fn a_wrong_or_missing_master_key_stops_the_server_and_a_rotated_one_works() {
    let site = Rig::with_alice(&person(1)).await.stop().await;
    let failure =
        async || Server::start(site.settings(), Default::default()).await.err().unwrap().to_string();
    offline::rotate_master_key(&site.settings().storage, &site.path("new.key")).await.unwrap();
    assert!(failure().await.contains("is not this database's master key"));
    fs::remove_file(site.path("master.key")).unwrap();
    assert!(failure().await.contains("its master key is not at"));
    assert!(!site.path("master.key").exists());

    fs::rename(site.path("new.key"), site.path("master.key")).unwrap();
    let rig = Rig::on(site, Default::default()).await;
    rig.walk(&rig.device("phone"), &person(1), 8.0).await;
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn after_a_rotation_nothing_is_left_under_an_old_key() {
    let rig = lived_in().await;
    let abandoning = api::AbandonEnrollmentRequest { subject: "alice".into(), ..Default::default() };
    rig.admin.enrollments().abandon_enrollment(abandoning).await.unwrap();
    let replacing = api::OpenEnrollmentRequest { mode: api::Mode::Replace.into(), ..opening("alice") };
    rig.admin.enroll(replacing.clone(), [(&rig.fresh(&person(1), 20.0)).into()], "").await.unwrap();
    rig.admin
        .enrollments()
        .open_enrollment(api::OpenEnrollmentRequest { gateway: "admin".into(), ..replacing })
        .await
        .unwrap();
    rig.walk(&rig.device("phone"), &person(1), 20.0).await;
    rig.sign_in(&rig.admin, "phone").await.unwrap();
    rig.walk(&rig.device("phone"), &person(1), 10.0).await;
    let (held, clock) = (movement(&rig).await, rig.clock.clone());
    let site = rig.stop().await;
    let before = site.dump().await;
    offline::rotate_master_key(&site.settings().storage, &site.path("new.key")).await.unwrap();
    let after = site.dump().await;

    let old = sealed_values(&before);
    assert_eq!(
        old.iter().map(|(column, _)| column).collect::<HashSet<_>>().len(),
        13,
        "a column was not put to the test"
    );
    assert_eq!(sealed_values(&after).len(), old.len());
    for (column, bytes) in &old {
        assert!(!after.contains(&bytes[2..]), "{column}");
    }
    assert!(rows(&after, "signing_keys").iter().all(|key| !before.contains(key["id"].as_str().unwrap())));

    // Whoever has the old master key and an old dump has alice's old key. It must not open her new rows.
    let is_key =
        |line: &&str| ["settings ", "subjects ", "signing_keys "].iter().any(|table| line.starts_with(table));
    let mut mixed: Vec<_> = after.lines().filter(|line| !is_key(line)).collect();
    mixed.splice(1..1, before.lines().filter(is_key));
    let thief = Site::new().await.restore(&with_checksum(&mixed.join("\n")), &site.key()).await;
    assert_eq!(refusal(Rig::on(thief, clock.clone()).await.admin.verify("alice", "").await), "UNREADABLE");

    fs::rename(site.path("new.key"), site.path("master.key")).unwrap();
    let rig = Rig::on(site, clock).await;
    assert!(movement(&rig).await == held);
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn a_key_is_replaced_while_the_subject_streams_and_is_verified() {
    let rig = lived_in().await;
    let stream = async |name: &str| {
        let device = rig.device(name);
        for _ in 0..15 {
            assert!(rig.walk(&device, &person(1), 2.0).await.stored);
            rig.reason(name).await;
            rig.show("alice").await;
        }
    };
    let replace = async {
        for _ in 0..10 {
            rekey(&rig).await;
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
        }
    };
    tokio::join!(stream("first"), stream("second"), replace);

    let rig = rig.restart().await;
    assert_eq!(movement(&rig).await[2].as_array().unwrap().len(), 3);
    rig.play(&rig.device("replayer"), person(1).walk(110.0..120.0)).await.unwrap();
    assert_eq!(rig.reason("replayer").await, Reason::Replay);
}

#[tokio::test]
async fn a_much_used_key_is_replaced_unasked_even_if_its_devices_have_expired() {
    let rig = lived_in().await;
    let clock = rig.clock.clone();
    let site = rig.stop().await;
    let dump = site.dump().await;
    let revision = format!("\"revision\":{}", rows(&dump, "devices")[0]["revision"]);
    let worn_out = with_checksum(&dump.replace(&revision, &format!("\"revision\":{}", 1 << 24)));
    for seconds in [1, 31 * 86_400] {
        let rig = Rig::on(Site::new().await.restore(&worn_out, &site.key()).await, clock.clone()).await;
        rig.wait(seconds).await;
        rig.wait(1).await;
        assert_eq!(rig.audited("alice").await.iter().filter(|action| *action == "rekey").count(), 1);
    }
}
