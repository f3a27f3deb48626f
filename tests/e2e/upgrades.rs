//! What each release stored opens whole. tests/make-stores writes a release's stores, and notes what its
//! command line said of them.

use std::{fs, path::PathBuf};

use serde_json::Value;
use stridegate::api::{self, Reason};
use stridegate_engine::{BodyPart, Position, Side, simulate::Walker};
use stridegate_server::{Clock, offline};
use stridegate_tests::*;

fn releases() -> Vec<PathBuf> {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/stores")).unwrap();
    let archives: Vec<_> = folders
        .map(|folder| folder.unwrap().path().join("stores.tar.zst"))
        .filter(|archive| archive.exists())
        .collect();
    assert!(!archives.is_empty());
    archives
}

/// With the release's data folder, key, backup and dump in it.
fn unpacked(site: Site, archive: &PathBuf) -> Site {
    tar::Archive::new(zstd::Decoder::new(fs::File::open(archive).unwrap()).unwrap())
        .unpack(site.path(""))
        .unwrap();
    site
}

fn read(site: &Site, name: &str) -> String {
    fs::read_to_string(site.path(name)).unwrap()
}

/// Where `now` lacks something that `then` had. It may have more fields, and longer logs.
fn first_loss(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), _) => then.iter().find_map(|(name, then)| {
            let lost = match (&**name, then.as_array(), now[name].as_array()) {
                ("audit" | "entries" | "changes", Some(then), Some(now)) => then
                    .iter()
                    .find(|then| now.iter().all(|now| first_loss(then, now).is_some()))
                    .map(|lost| format!(" {lost}")),
                _ => first_loss(then, &now[name]),
            };
            lost.map(|lost| format!("/{name}{lost}"))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).find_map(|(then, now)| first_loss(then, now))
        }
        (Value::Number(a), Value::Number(b)) if a.as_f64() == b.as_f64() => None,
        _ => (then != now).then(|| format!(": {:.200} became {:.200}", then.to_string(), now.to_string())),
    }
}

async fn check(site: Site) {
    let (time, clock): (i64, _) = (read(&site, "time").trim().parse().unwrap(), Clock::default());
    clock.step(time - clock.now());
    let rig = Rig::on(site, clock).await;
    for line in read(&rig.site, "answers.jsonl").lines() {
        let noted: Value = serde_json::from_str(line).unwrap();
        let mut command = binary("stridegate");
        command
            .args(noted["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()))
            .arg("--json");
        command.env("STRIDEGATE_SERVER", rig.server.url()).env("STRIDEGATE_TOKEN", rig.site.admin_token());
        rig.clock.step(time - rig.clock.now());
        let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
        let says = serde_json::from_slice(&output.stdout).unwrap_or_default();
        assert_eq!(
            first_loss(&noted["says"], &says),
            None,
            "{}: {}",
            noted["command"],
            String::from_utf8_lossy(&output.stderr)
        );
    }

    // The old tokens, models, sketches and the open enrollment all go on working.
    let [door, sso] = ["door.token", "sso.token"].map(|name| rig.client(read(&rig.site, name).trim()));
    let two = Walker::new(2, [BodyPart::Pocket.into(), Position::new(BodyPart::Wrist, Some(Side::Left))]);
    let walks = [
        ("p1", "fresh", person(1).walk(900.0..910.0), Reason::Match),
        ("p2", "fresh", two.walk(900.0..910.0), Reason::Match),
        ("p1", "streamed-before", person(1).walk(110.0..120.0), Reason::Replay),
        ("p1", "enrolled", person(1).walk(35.0..45.0), Reason::Replay),
        ("p1", "stranger", person(13).walk(900.0..910.0), Reason::Mismatch),
    ];
    for (subject, device, walk, reason) in walks {
        rig.play(&Device::new(&door, subject, device), walk).await.unwrap();
        assert_eq!(rig.admin.verify(subject, device).await.unwrap().reason(), reason, "{subject} {device}");
    }
    assert_eq!(sso.verify("uno", "fresh").await.unwrap().policy, "door");
    assert_eq!(refusal(sso.verify("p2", "").await), "OUT_OF_SCOPE");
    let finishing = api::FinishEnrollmentRequest { subject: "newcomer".into(), ..Default::default() };
    rig.admin.enrollments().finish_enrollment(finishing).await.unwrap();
    rig.enroll("p9", &person(30)).await;
    assert_eq!(rig.audited("p9").await, ["enrollment.open", "enrollment.record", "enroll"]);
}

#[tokio::test]
async fn a_released_data_folder_opens_whole_and_a_backup_leaves_it_as_it_is() {
    for archive in releases() {
        let site = unpacked(Site::embedded(), &archive);
        let dump = site.dump().await;
        assert!(dump.starts_with(read(&site, "backup").trim_end_matches("end\n")));
        check(site).await;
    }
}

#[tokio::test]
async fn a_released_backup_restores_whole_unless_it_is_damaged() {
    for archive in releases() {
        let site = unpacked(Site::new().await, &archive);
        fs::remove_dir_all(site.path("data/database")).unwrap();
        let backup = read(&site, "backup");
        let signal = rows(&backup, "models")[5]["signal"].as_str().unwrap()[100..132].to_owned();
        let damaged = site.write("damaged", backup.replace(&signal, &"0".repeat(32)));
        let refused = offline::restore(&site.settings().storage, damaged.as_ref()).await;
        assert!(refused.unwrap_err().to_string().contains("damaged"));

        offline::restore(&site.settings().storage, &site.path("backup")).await.unwrap();
        check(site).await;
    }
}

#[cfg(feature = "postgres")]
mod external {
    use sqlx::{AssertSqlSafe, Connection, PgConnection};
    use stridegate_server::Server;

    use super::*;

    async fn connect(site: &Site) -> PgConnection {
        PgConnection::connect(site.database_url.as_ref().unwrap()).await.unwrap()
    }

    async fn until_waiting(db: &mut PgConnection, sessions: i64) {
        let waiting = "SELECT count(*) >= $1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually("they wait for a lock", async || {
            sqlx::query_scalar(waiting).bind(sessions).fetch_one(&mut *db).await.unwrap()
        })
        .await;
    }

    #[tokio::test]
    async fn a_released_database_opens_whole_although_its_migration_was_killed() {
        for archive in releases() {
            let site = unpacked(Site::new().await, &archive);
            sqlx::raw_sql(AssertSqlSafe(read(&site, "dump.sql")))
                .execute(&mut connect(&site).await)
                .await
                .unwrap();

            // The migration comes to this table last, so it is killed with most of its work done.
            let (mut holder, mut observer) = (connect(&site).await, connect(&site).await);
            sqlx::raw_sql("BEGIN; LOCK devices IN ACCESS SHARE MODE").execute(&mut holder).await.unwrap();
            let server = Process::launch(&site);
            until_waiting(&mut observer, 1).await;
            drop((server, holder));
            check(site).await;
        }
    }

    #[tokio::test]
    async fn a_restore_leaves_another_programs_tables_alone() {
        let site = unpacked(Site::new().await, &releases()[0]);
        let mut db = connect(&site).await;
        sqlx::raw_sql("CREATE TABLE audit AS SELECT 7 AS theirs").execute(&mut db).await.unwrap();
        offline::restore(&site.settings().storage, &site.path("backup")).await.unwrap_err();
        assert_eq!(
            sqlx::query_scalar::<_, i32>("SELECT theirs FROM audit").fetch_one(&mut db).await.unwrap(),
            7
        );
    }

    #[tokio::test]
    async fn a_key_replacement_that_meets_a_rotation_of_the_master_key_loses_nothing() {
        let rig = Rig::with_alice(&person(1)).await;
        // This holds up the rotation after it has read the keys.
        let (mut holder, mut observer) = (connect(&rig.site).await, connect(&rig.site).await);
        sqlx::raw_sql("BEGIN; LOCK subjects IN SHARE MODE").execute(&mut holder).await.unwrap();
        let (storage, new_key) = (rig.site.settings().storage, rig.site.path("new.key"));
        let replace = async {
            until_waiting(&mut observer, 1).await;
            let mut subjects = rig.admin.subjects();
            let replace = subjects.replace_key(api::ReplaceKeyRequest { subject: "alice".into() });
            let release = async {
                until_waiting(&mut observer, 2).await;
                drop(holder);
            };
            tokio::join!(replace, release).0
        };
        let (rotated, replaced) = tokio::join!(offline::rotate_master_key(&storage, &new_key), replace);
        rotated.unwrap();
        assert_eq!(refusal(replaced), "UNREADABLE");

        let site = rig.stop().await;
        fs::rename(new_key, site.path("master.key")).unwrap();
        assert!(Rig::on(site, Clock::default()).await.show("alice").await.model.is_some());
    }

    #[tokio::test]
    async fn a_server_refuses_a_newer_database_whether_it_starts_or_runs() {
        let rig = Rig::with_alice(&person(1)).await;
        let newer = "INSERT INTO _sqlx_migrations VALUES (9999, 'newer', now(), true, '', 0)";
        sqlx::raw_sql(newer).execute(&mut connect(&rig.site).await).await.unwrap();
        rig.wait(0).await;
        let refused = rig.admin.verify("alice", "").await.unwrap_err();
        assert!(refused.reason() == "NOT_IN_SERVICE" && refused.to_string().contains("a newer Stridegate"));

        let starting = Server::start(rig.site.replica().settings(), Clock::default()).await;
        assert!(starting.err().unwrap().to_string().contains("a newer Stridegate"));
    }

    #[tokio::test]
    async fn a_replica_with_another_population_model_is_not_ready_until_it_is_alone() {
        let rig = Rig::with_alice(&person(1)).await;
        let mut site = rig.site.replica();
        let population = another_population();
        site.flags = vec!["--population".into(), site.write("population", population)];
        fs::create_dir(site.path("data")).unwrap();
        site.write("data/admin.token", rig.site.admin_token());

        let other = Rig::on(site, rig.clock.clone()).await;
        let url = format!("{}/readyz", other.server.http_url().unwrap());
        let ready = tokio::task::spawn_blocking(|| ureq::get(url).call()).await.unwrap();
        assert!(matches!(ready, Err(ureq::Error::StatusCode(503))));
        let refused = other
            .device("phone")
            .send(&rig.fresh(&person(1), 2.0).ending_at(rig.clock.now()))
            .await
            .unwrap_err();
        assert!(refused.reason() == "NOT_IN_SERVICE" && refused.to_string().contains("population model"));
        rig.walk(&rig.device("phone"), &person(1), 8.0).await;
        assert!(!rig.audited("alice").await.contains(&"retrain".to_owned()));

        rig.stop().await;
        eventually("it is in service", async || other.admin.verify("alice", "").await.is_ok()).await;
        other.play(&other.device("watch"), person(1).walk(500.0..510.0)).await.unwrap();
        assert_eq!(other.reason("watch").await, Reason::Match);
        assert_eq!(other.audited("alice").await.iter().filter(|action| *action == "retrain").count(), 1);
    }
}
