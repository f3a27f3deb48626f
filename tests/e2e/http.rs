//! HTTP and JSON: Verify, assertions, forward auth, the phone and monitoring.

use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use serde_json::{Value, json};
use stridegate::api::{self, Reason, Role};
use stridegate_engine::{GRAVITY, SECOND};
use stridegate_tests::*;

pub struct Reply {
    pub status: u16,
    headers: ureq::http::HeaderMap,
    pub body: String,
}

impl Reply {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

async fn request(rig: &Rig, method: &str, path: &str, headers: &[(&str, &str)], body: String) -> Reply {
    let builder = ureq::http::Request::builder()
        .method(method)
        .uri(format!("{}{path}", rig.server.http_url().unwrap()));
    let request = headers
        .iter()
        .fold(builder, |builder, (name, value)| builder.header(*name, *value))
        .body(body)
        .unwrap();
    let exchange = move || {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let (head, mut body) = agent.run(request).unwrap().into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_string().unwrap() }
    };
    tokio::task::spawn_blocking(exchange).await.unwrap()
}

pub async fn get(rig: &Rig, path: &str, headers: &[(&str, &str)]) -> Reply {
    request(rig, "GET", path, headers, String::new()).await
}

async fn post(rig: &Rig, path: &str, secret: &str, body: Value) -> Reply {
    request(rig, "POST", path, &[("authorization", &format!("Bearer {secret}"))], body.to_string()).await
}

/// Alice has just walked with her phone, and a stranger with her watch.
async fn scene() -> (Rig, String) {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&rig.device("watch"), &person(2), 8.0).await;
    rig.walk(&rig.device("phone"), &person(1), 8.0).await;
    let secret =
        rig.secret(api::Token { audiences: vec!["portal".into()], ..token("sso", Role::Verifier) }).await;
    (rig, secret)
}

const VERIFY: &str = "/v1/subjects/alice/verify";

#[tokio::test]
async fn verify_answers_200_and_refuses_with_the_usual_codes() {
    let (rig, sso) = scene().await;
    for (body, decision, reason) in
        [(json!({}), "reject", "mismatch"), (json!({ "device": "phone" }), "accept", "match")]
    {
        let reply = post(&rig, VERIFY, &sso, body).await;
        let answer = reply.json();
        assert_eq!(
            (reply.status, &answer["decision"], &answer["reason"]),
            (200, &json!(decision), &json!(reason))
        );
        assert_eq!(answer["confidence"].as_f64().unwrap() > 0.5, decision == "accept");
    }
    let (door, slow) = (
        rig.secret(gateway("door")).await,
        rig.secret(api::Token { rate_limit: 1, ..token("slow", Role::Verifier) }).await,
    );
    assert_eq!(post(&rig, VERIFY, "sg_guess", json!({})).await.status, 401);
    assert_eq!(post(&rig, VERIFY, &door, json!({})).await.status, 403);
    assert_eq!(post(&rig, VERIFY, &sso, json!({ "devise": "phone" })).await.status, 400);
    assert_eq!(post(&rig, &format!("{VERIFY}?policy=strict"), &sso, json!({})).await.status, 400);
    let unknown = post(&rig, "/v1/subjects/no%20body/verify", &sso, json!({})).await;
    assert_eq!((unknown.status, &unknown.json()["error"]), (404, &json!("UNKNOWN_SUBJECT")));
    let replies = futures::future::join_all((0..5).map(|_| post(&rig, VERIFY, &slow, json!({})))).await;
    assert!(replies.iter().any(|reply| reply.status == 429 && reply.headers["retry-after"] == "1"));
}

#[tokio::test]
async fn assertions_verify_against_the_published_keys_across_a_rotation() {
    let (rig, sso) = scene().await;
    let sign = async || {
        rig.walk(&rig.device("phone"), &person(1), 8.0).await;
        let reply =
            post(&rig, VERIFY, &sso, json!({ "device": "phone", "audience": "portal", "nonce": "n-1" }))
                .await;
        reply.json()["assertion"].as_str().unwrap().to_owned()
    };
    let mut assertions = vec![sign().await];
    rig.admin.tokens().rotate_signing_key(api::RotateSigningKeyRequest {}).await.unwrap();
    assertions.push(sign().await);
    let published = async || {
        serde_json::from_value::<JwkSet>(get(&rig, "/.well-known/jwks.json", &[]).await.json()).unwrap()
    };
    let (keys, mut validation) = (published().await, Validation::new(Algorithm::ES256));
    rig.wait(600).await;
    assertions.push(sign().await);
    validation.set_audience(&["portal"]);
    let ids: Vec<_> = assertions
        .iter()
        .map(|assertion| jsonwebtoken::decode_header(assertion).unwrap().kid.unwrap())
        .collect();
    assert!(ids[0] == ids[1] && ids[1] != ids[2], "a key is published before it signs");
    for (assertion, id) in assertions.iter().zip(ids) {
        let claims: Value = jsonwebtoken::decode(
            assertion,
            &DecodingKey::from_jwk(keys.find(&id).unwrap()).unwrap(),
            &validation,
        )
        .unwrap()
        .claims;
        let stated = ["sub", "azp", "device", "nonce", "decision", "policy"]
            .map(|claim| claims[claim].as_str().unwrap());
        assert_eq!(stated, ["alice", "sso", "admin/phone", "n-1", "accept", "default"]);
        assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 60);
    }
    rig.wait(2 * 3600).await;
    assert_eq!(published().await.keys.len(), 1);
    rig.wait(31 * 86_400).await;
    assert_eq!(published().await.keys.len(), 2);
}

#[tokio::test]
async fn forward_auth_succeeds_only_on_accept_for_the_sessions_device() {
    let (rig, sso) = scene().await;
    let cases: [(&[&str], &str, &str, u16, &str); 7] = [
        (&["alice"], "phone", "", 204, "match"),
        (&["alice"], "watch", "", 403, "mismatch"),
        (&["alice"], "tablet", "", 401, "no_evidence"),
        (&["alice"], "", "", 401, "device_required"),
        (&["alice"], "", "/default/any-device", 403, "mismatch"),
        (&["nobody"], "phone", "", 401, "unknown_subject"),
        (&["alice", "nobody"], "phone", "", 401, "subject_required"),
    ];
    for (subjects, device, query, status, reason) in cases {
        let bearer = format!("Bearer {sso}");
        let mut headers = vec![("authorization", &*bearer), ("x-stridegate-device", device)];
        headers.extend(subjects.iter().map(|subject| ("x-stridegate-subject", *subject)));
        let reply = get(&rig, &format!("/v1/forward-auth{query}"), &headers).await;
        assert_eq!((reply.status, reply.headers["x-stridegate-reason"].to_str().unwrap()), (status, reason));
    }
}

#[tokio::test]
async fn a_phone_pushes_in_each_form_of_android_and_ios() {
    let rig = Rig::with_alice(&person(1)).await;
    let secret = rig.secret(gateway("phones")).await;
    type Form = (&'static str, fn([f32; 3]) -> Vec<(&'static str, [f32; 3])>);
    let forms: [Form; 3] = [
        ("android", |[x, y, z]| {
            vec![("accelerometer", [x, y, z - GRAVITY]), ("totalacceleration", [x, y, z])]
        }),
        ("ios", |[x, y, z]| {
            vec![("accelerometer", [-x, -y, GRAVITY - z]), ("gravity", [0.0, 0.0, -GRAVITY])]
        }),
        ("ios-raw", |value| vec![("accelerometeruncalibrated", value.map(|axis| -axis / GRAVITY))]),
    ];
    for (device, readings) in forms {
        for (id, second) in rig.fresh(&person(1), 8.0).ending_at(rig.clock.now()).pieces(SECOND).enumerate() {
            let entries = second.tracks()[0].samples().iter().flat_map(|sample| {
                let entry = |(name, [x, y, z]): (&str, [f32; 3])| json!({ "name": name, "time": sample.at * 1000, "values": { "x": x, "y": y, "z": z } });
                readings(sample.value).into_iter().map(entry)
            });
            let message = json!({ "messageId": id, "sessionId": "s", "deviceId": device, "payload": entries.collect::<Value>() });
            assert_eq!(
                post(&rig, "/v1/subjects/alice/sensor-logger/pocket", &secret, message).await.json()["stored"],
                true
            );
        }
        assert_eq!(rig.reason(device).await, Reason::Match, "{device}");
    }
}

#[tokio::test]
async fn every_documented_path_is_served_and_metrics_name_nobody() {
    let (rig, sso) = scene().await;
    post(&rig, VERIFY, &sso, json!({})).await;
    let document = get(&rig, "/openapi.json", &[]).await.json();
    assert_eq!(document["paths"].as_object().unwrap().len(), 10);
    for (path, operations) in document["paths"].as_object().unwrap() {
        let (method, operation) = operations.as_object().unwrap().iter().next().unwrap();
        let reply =
            request(&rig, &method.to_uppercase(), &path.replace(['{', '}'], ""), &[], String::new()).await;
        assert_eq!(
            reply.status,
            if operation["security"] == json!([{ "bearer": [] }]) { 401 } else { 200 },
            "{path}"
        );
        assert!(reply.headers.contains_key("x-request-id"));
    }
    let metrics = get(&rig, "/metrics", &[]).await.body;
    for line in [
        r#"stridegate_decisions_total{decision="reject",reason="mismatch"} 1"#,
        r#"stridegate_calls_total{method="Send",code="OK"} 2"#,
        "stridegate_usable_samples_total 800",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains("alice"));
}

#[tokio::test]
async fn nothing_that_a_browser_controls_weakens_forward_auth() {
    let (rig, _) = scene().await;
    let sso =
        api::Token { policies: vec!["default".into(), "lenient".into()], ..token("proxy", Role::Verifier) };
    let bearer = format!("Bearer {}", rig.secret(sso).await);
    let headers =
        [("authorization", &*bearer), ("x-stridegate-subject", "alice"), ("x-stridegate-device", "phone")];
    let status =
        async |address: &str| get(&rig, &format!("/v1/forward-auth{address}"), &headers).await.status;
    for address in ["?page=2&%zz", "/default?page=2", "/default?policy=strict"] {
        assert_eq!(status(address).await, 204, "{address}");
    }
    for address in ["?policy=lenient", "?p%6Flicy=strict", "?page=2&any_device=true"] {
        assert_eq!(status(address).await, 400, "{address}");
    }
    // A proxy that names no device may pass on the browser's, which must not hide the watch's reject.
    assert_eq!(status("/default/any-device").await, 403);

    rig.wait(200).await;
    assert_eq!((status("/default?policy=lenient").await, status("/lenient").await), (401, 204));
}

#[tokio::test]
async fn only_an_accept_is_signed_for_a_given_audience_under_a_strict_enough_policy() {
    let (rig, _) = scene().await;
    let policies = vec!["default".into(), "lenient".into()];
    let sso = rig.secret(api::Token { policies, ..token("portal", Role::Verifier) }).await;
    let ask = async |device: &str, policy: &str| {
        let reply =
            post(&rig, VERIFY, &sso, json!({ "device": device, "policy": policy, "audience": "bank" })).await;
        (reply.status, reply.json()["assertion"].is_string())
    };
    assert_eq!(ask("phone", "default").await, (403, false));

    let giving = api::UpdateScopeRequest {
        name: "portal".into(),
        add_audiences: vec!["bank".into()],
        ..Default::default()
    };
    rig.admin.tokens().update_scope(giving).await.unwrap();
    assert_eq!(ask("phone", "default").await, (200, true));
    assert_eq!(ask("watch", "default").await, (200, false));
    assert_eq!(ask("tablet", "default").await, (200, false));
    assert_eq!(ask("phone", "lenient").await, (400, false));
}

#[tokio::test]
async fn every_refusal_is_short_json() {
    let (rig, sso) = scene().await;
    let (door, long) = (rig.secret(gateway("door")).await, "x".repeat(300_000));
    let push = "/v1/subjects/alice/sensor-logger/pocket";
    let cases = [
        ("POST", VERIFY, &sso, json!({ &long: 1 }).to_string(), 400),
        ("POST", push, &door, json!({ "messageId": long }).to_string(), 400),
        ("POST", "/v1/subjects/%ff/verify", &sso, String::new(), 400),
        ("POST", &format!("{push}?device=a&device=b"), &door, String::new(), 400),
        ("GET", VERIFY, &sso, String::new(), 405),
        ("POST", push, &door, " ".repeat((8 << 20) + 1), 413),
    ];
    for (method, path, secret, body, status) in cases {
        let reply =
            request(&rig, method, path, &[("authorization", &format!("Bearer {secret}"))], body).await;
        assert!(reply.status == status && reply.body.len() < 1000, "{path}: {}", reply.status);
        assert!(reply.json()["error"].is_string() && reply.json()["message"].is_string(), "{path}");
    }
}
