//! Plain text stays on loopback.

use std::fs;

use stridegate::Client;
use stridegate_server::{Server, offline};
use stridegate_tests::*;

#[tokio::test]
async fn plain_text_beyond_loopback_is_refused_at_both_ends() {
    let mut settings = Site::embedded().settings();
    settings.network.listen = "0.0.0.0:0".parse().unwrap();
    let error = Server::start(settings, Default::default()).await.err().unwrap();
    assert!(error.to_string().contains("needs TLS"), "{error}");
    let refused = Client::builder("http://stridegate.invalid").token("sg_secret").build().err().unwrap();
    assert!(refused.to_string().contains("plain text"), "{refused}");
}

#[tokio::test]
async fn mutual_tls_lets_in_only_clients_with_a_certificate() {
    let mut site = Site::new().await;
    offline::secrets(&site.path("tls"), vec!["127.0.0.1".into()]).unwrap();
    let [known, unknown] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["gateway".to_owned()]).unwrap());
    let [certificate, key] = ["tls/tls.crt", "tls/tls.key"].map(|name| site.path(name).display().to_string());
    site.flags = [
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &site.write("ca.crt", known.cert.pem()),
    ]
    .map(String::from)
    .into();
    let server = Server::start(site.settings(), Default::default()).await.unwrap();

    let trusting = || {
        Client::builder(server.url()).token(&site.admin_token()).authority(&fs::read(&certificate).unwrap())
    };
    let showing = |made: &rcgen::CertifiedKey<rcgen::KeyPair>| {
        trusting().identity(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes())
    };
    for (client, let_in) in [(showing(&known), true), (showing(&unknown), false), (trusting(), false)] {
        assert_eq!(client.build().unwrap().server_time().await.is_ok(), let_in);
    }
}
