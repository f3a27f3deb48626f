//! A connection to a server, and the calls that most programs need.

use std::{net::IpAddr, time::Duration};

use stridegate_proto::{
    self as api, audit_service_client::AuditServiceClient,
    enrollment_service_client::EnrollmentServiceClient, ingest_service_client::IngestServiceClient,
    policy_service_client::PolicyServiceClient, subject_service_client::SubjectServiceClient,
    token_service_client::TokenServiceClient, verify_service_client::VerifyServiceClient,
};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};

use crate::Error;

/// Cheap to clone. It connects on the first call, and again after a break.
#[derive(Clone)]
pub struct Client(Connection);

/// A channel that adds the token to every call.
pub type Connection = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

pub struct Builder {
    url: String,
    token: Option<String>,
    authority: Option<Certificate>,
    identity: Option<Identity>,
}

impl Client {
    /// `url` is `https://HOST:PORT`, or `http://` for loopback only.
    pub fn builder(url: &str) -> Builder {
        Builder { url: url.to_owned(), token: None, authority: None, identity: None }
    }

    /// Asks about the streamed evidence. An empty `device` means all of the subject's.
    pub async fn verify(&self, subject: &str, device: &str) -> Result<api::Answer, Error> {
        let request =
            api::VerifyRequest { subject: subject.into(), device: device.into(), ..Default::default() };
        Ok(self.verifier().verify(request).await?.into_inner().answer.unwrap_or_default())
    }

    /// Sends one batch, once. [`crate::Gateway`] also batches, buffers and retries.
    pub async fn send(&self, batch: api::Batch) -> Result<api::Ack, Error> {
        Ok(self
            .ingest()
            .send(api::SendRequest { batch: Some(batch) })
            .await?
            .into_inner()
            .ack
            .unwrap_or_default())
    }

    /// The server's time, in microseconds since 1970.
    pub async fn server_time(&self) -> Result<i64, Error> {
        Ok(self
            .ingest()
            .get_clock(api::GetClockRequest {})
            .await?
            .into_inner()
            .server_time
            .map_or(0, api::micros))
    }

    /// Opens an enrollment, adds `recordings` and finishes it. If that fails, it is abandoned.
    pub async fn enroll(
        &self,
        open: api::OpenEnrollmentRequest,
        recordings: impl IntoIterator<Item = api::Recording>,
        override_reason: &str,
    ) -> Result<api::FinishEnrollmentResponse, Error> {
        let (mut service, subject) = (self.enrollments(), open.subject.clone());
        let enrollment_id = service.open_enrollment(open).await?.into_inner().enrollment_id;
        let names = || (subject.clone(), enrollment_id.clone());
        let finished = async {
            for recording in recordings {
                let (subject, enrollment_id) = names();
                service
                    .add_recording(api::AddRecordingRequest {
                        subject,
                        enrollment_id,
                        recording: Some(recording),
                    })
                    .await?;
            }
            let ((subject, enrollment_id), override_reason) = (names(), override_reason.to_owned());
            service
                .finish_enrollment(api::FinishEnrollmentRequest { subject, enrollment_id, override_reason })
                .await
        }
        .await;
        if finished.is_err() {
            // If this fails too, the enrollment expires by itself.
            drop(service.abandon_enrollment(api::AbandonEnrollmentRequest { subject, enrollment_id }).await);
        }
        Ok(finished?.into_inner())
    }

    pub fn connection(&self) -> Connection {
        self.0.clone()
    }

    pub fn ingest(&self) -> IngestServiceClient<Connection> {
        IngestServiceClient::new(self.connection())
    }

    pub fn verifier(&self) -> VerifyServiceClient<Connection> {
        VerifyServiceClient::new(self.connection())
    }

    pub fn enrollments(&self) -> EnrollmentServiceClient<Connection> {
        EnrollmentServiceClient::new(self.connection())
    }

    pub fn subjects(&self) -> SubjectServiceClient<Connection> {
        SubjectServiceClient::new(self.connection())
    }

    pub fn tokens(&self) -> TokenServiceClient<Connection> {
        TokenServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
    }

    pub fn policies(&self) -> PolicyServiceClient<Connection> {
        PolicyServiceClient::new(self.connection())
    }

    pub fn audit(&self) -> AuditServiceClient<Connection> {
        AuditServiceClient::new(self.connection())
    }
}

impl Builder {
    #[must_use]
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    /// Trusts this authority, in place of the system's.
    #[must_use]
    pub fn authority(self, pem: &[u8]) -> Self {
        Self { authority: Some(Certificate::from_pem(pem)), ..self }
    }

    /// Shows this certificate, for mutual TLS.
    #[must_use]
    pub fn identity(self, certificate_pem: &[u8], key_pem: &[u8]) -> Self {
        Self { identity: Some(Identity::from_pem(certificate_pem, key_pem)), ..self }
    }

    /// Whether the URL names this machine.
    pub fn is_loopback(&self) -> bool {
        let uri = self.url.parse::<tonic::transport::Uri>().unwrap_or_default();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Must be called within a tokio runtime.
    pub fn build(self) -> Result<Client, Error> {
        let setup = |what: &str| Error::Setup(what.to_owned());
        let is_loopback = self.is_loopback();
        let mut endpoint = Endpoint::from_shared(self.url)
            .map_err(|_| setup("the server's address is not a URL such as https://HOST:50051"))?
            .connect_timeout(Duration::from_secs(5))
            .timeout(Duration::from_secs(65))
            .http2_keep_alive_interval(Duration::from_secs(20))
            .keep_alive_timeout(Duration::from_secs(10));
        match endpoint.uri().scheme_str() {
            Some("http") if is_loopback => {}
            Some("http") => {
                return Err(setup("plain text would expose the token beyond this machine; use https://"));
            }
            Some("https") => {
                let tls = match self.authority {
                    Some(authority) => ClientTlsConfig::new().ca_certificate(authority),
                    None => ClientTlsConfig::new().with_native_roots(),
                };
                let tls = self.identity.into_iter().fold(tls, ClientTlsConfig::identity);
                endpoint = endpoint
                    .tls_config(tls)
                    .map_err(|_| setup("the TLS certificates cannot be used; give them as PEM"))?;
            }
            _ => {
                return Err(setup(
                    "the server's address must begin with https://, or http:// for this machine",
                ));
            }
        }
        let header = self.token.map(|token| format!("Bearer {}", token.trim()).parse::<AsciiMetadataValue>());
        let mut header =
            header.transpose().map_err(|_| setup("the token has characters that no token has"))?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Client(InterceptedService::new(endpoint.connect_lazy(), Bearer(header))))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}
