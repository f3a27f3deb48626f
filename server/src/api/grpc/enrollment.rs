//! `EnrollmentService`.

use std::sync::Arc;

use stridegate_engine::signal::Recording;
use stridegate_proto::{self as api, enrollment_service_server::EnrollmentService, timestamp};
use tonic::Request;

use super::call::{Answer, answer, authorise, length};
use crate::{
    api::messages::{self, tenths},
    enroll::{Enrollments, Logins, Mode, NewEnrollment, Progress, Vouches},
    error::Error,
};

pub(super) struct Service {
    pub enrollments: Arc<Enrollments>,
    pub logins: Arc<Logins>,
    pub vouches: Arc<Vouches>,
}

#[tonic::async_trait]
impl EnrollmentService for Service {
    async fn open_enrollment(
        &self,
        request: Request<api::OpenEnrollmentRequest>,
    ) -> Answer<api::OpenEnrollmentResponse> {
        let (by, request) = authorise(request)?;
        let mode = match request.mode() {
            api::Mode::Unspecified => Mode::First,
            api::Mode::Add => Mode::Add,
            api::Mode::Replace => Mode::Replace,
        };
        let api::OpenEnrollmentRequest { subject, gateway, method, consent, .. } = request;
        let enrollment_id =
            self.enrollments.open(&by, NewEnrollment { subject, mode, gateway, method, consent }).await?;
        answer(api::OpenEnrollmentResponse { enrollment_id })
    }

    async fn add_recording(
        &self,
        request: Request<api::AddRecordingRequest>,
    ) -> Answer<api::AddRecordingResponse> {
        let (by, request) = authorise(request)?;
        let recording = Recording::try_from(&request.recording.unwrap_or_default()).map_err(Error::from)?;
        self.enrollments.add_recording(&by, &request.subject, &request.enrollment_id, recording).await?;
        answer(api::AddRecordingResponse {})
    }

    async fn get_enrollment(
        &self,
        request: Request<api::GetEnrollmentRequest>,
    ) -> Answer<api::GetEnrollmentResponse> {
        let (by, request) = authorise(request)?;
        answer(describe(self.enrollments.progress(&by, &request.subject, &request.enrollment_id).await?))
    }

    async fn finish_enrollment(
        &self,
        request: Request<api::FinishEnrollmentRequest>,
    ) -> Answer<api::FinishEnrollmentResponse> {
        let (by, request) = authorise(request)?;
        let finished = self
            .enrollments
            .finish(&by, &request.subject, &request.enrollment_id, &request.override_reason)
            .await?;
        answer(api::FinishEnrollmentResponse {
            model: Some(messages::model(&finished.model, finished.version)),
            lookalike: finished.lookalike.unwrap_or_default(),
            left_out: finished.left_out.iter().map(ToString::to_string).collect(),
        })
    }

    async fn abandon_enrollment(
        &self,
        request: Request<api::AbandonEnrollmentRequest>,
    ) -> Answer<api::AbandonEnrollmentResponse> {
        let (by, request) = authorise(request)?;
        self.enrollments.abandon(&by, &request.subject, &request.enrollment_id).await?;
        answer(api::AbandonEnrollmentResponse {})
    }

    async fn vouch(&self, request: Request<api::VouchRequest>) -> Answer<api::VouchResponse> {
        if request.get_ref().present {
            let (by, request) = authorise(request)?;
            if request.duration.is_some() {
                return Err(
                    Error::Invalid("a vouch with present looks back, and takes no duration".into()).into()
                );
            }
            let signed_in = self.logins.sign_in(&by, &request.subject, &request.device).await?;
            return answer(api::VouchResponse {
                end_time: None,
                has_hold: signed_in.has_hold,
                has_template: signed_in.has_template,
            });
        }
        let (by, request) = authorise(request)?;
        let end =
            self.vouches.vouch(&by, &request.subject, &request.device, request.duration.map(length)).await?;
        answer(api::VouchResponse { end_time: Some(timestamp(end)), ..Default::default() })
    }
}

fn describe(Progress { enrollment, positions }: Progress) -> api::GetEnrollmentResponse {
    let mut described = Vec::new();
    for (coverage, advice) in positions {
        let missing_seconds = tenths(coverage.missing_seconds());
        described.push(api::Progress {
            coverage: Some(messages::coverage(&coverage)),
            missing_seconds,
            advice,
        });
    }
    api::GetEnrollmentResponse {
        ready: described.iter().any(|position| position.missing_seconds == 0.0),
        positions: described,
        enrollment_id: enrollment.id,
        gateway: enrollment.gateway,
        expire_time: Some(timestamp(enrollment.expires_at)),
        dropped_samples: enrollment.dropped as u64,
        held_because: enrollment.held_because,
    }
}
