//! `SubjectService`.

use std::sync::Arc;

use futures::{StreamExt, stream};
use stridegate_engine::device::{Lockout, SensorReport, TODAY_LASTS, Wear};
use stridegate_engine::trust::InStep;
use stridegate_proto::{self as api, subject_service_server::SubjectService, timestamp};
use tonic::Request;

use super::call::{Answer, Answers, answer, authorise};
use crate::{
    admin::{DeviceOverview, Exports, Overview, Overviews, Subjects},
    api::messages::{self, tenths},
    auth::DEFAULT_POLICY,
    paging::PageRequest,
    store::{models::VersionRow, subjects::SubjectRow},
    text::probability,
};

const EXPORT_CHUNK: usize = 1 << 20;

pub(super) struct Service {
    pub subjects: Arc<Subjects>,
    pub overviews: Arc<Overviews>,
    pub exports: Arc<Exports>,
}

#[tonic::async_trait]
impl SubjectService for Service {
    type ExportSubjectStream = Answers<api::ExportSubjectResponse>;

    async fn list_subjects(
        &self,
        request: Request<api::ListSubjectsRequest>,
    ) -> Answer<api::ListSubjectsResponse> {
        let (by, request) = authorise(request)?;
        let page = self.overviews.list(&by, PageRequest::new(request.page_size, request.page_token)?).await?;
        answer(api::ListSubjectsResponse {
            subjects: page.items.iter().map(subject).collect(),
            next_page_token: page.next_token,
        })
    }

    async fn get_subject(&self, request: Request<api::GetSubjectRequest>) -> Answer<api::GetSubjectResponse> {
        let (by, request) = authorise(request)?;
        answer(overview(self.overviews.show(&by, &request.subject).await?))
    }

    async fn set_suspended(
        &self,
        request: Request<api::SetSuspendedRequest>,
    ) -> Answer<api::SetSuspendedResponse> {
        let (by, request) = authorise(request)?;
        self.subjects.set_suspended(&by, &request.subject, request.suspended).await?;
        answer(api::SetSuspendedResponse {})
    }

    async fn update_aliases(
        &self,
        request: Request<api::UpdateAliasesRequest>,
    ) -> Answer<api::UpdateAliasesResponse> {
        let (by, request) = authorise(request)?;
        let aliases =
            self.subjects.change_aliases(&by, &request.subject, &request.add, &request.remove).await?;
        answer(api::UpdateAliasesResponse { aliases })
    }

    async fn unlock(&self, request: Request<api::UnlockRequest>) -> Answer<api::UnlockResponse> {
        let (by, request) = authorise(request)?;
        self.subjects.unlock(&by, &request.subject).await?;
        answer(api::UnlockResponse {})
    }

    async fn roll_back(&self, request: Request<api::RollBackRequest>) -> Answer<api::RollBackResponse> {
        let (by, request) = authorise(request)?;
        let wanted = (request.version > 0).then_some(request.version);
        let version = self.subjects.roll_back(&by, &request.subject, wanted).await?;
        answer(api::RollBackResponse { version: version as u32 })
    }

    async fn retrain(&self, request: Request<api::RetrainRequest>) -> Answer<api::RetrainResponse> {
        let (by, request) = authorise(request)?;
        let (model, version) = self.subjects.retrain(&by, &request.subject).await?;
        answer(api::RetrainResponse { model: Some(messages::model(&model, version)) })
    }

    async fn replace_key(&self, request: Request<api::ReplaceKeyRequest>) -> Answer<api::ReplaceKeyResponse> {
        let (by, request) = authorise(request)?;
        self.subjects.replace_key(&by, &request.subject).await?;
        answer(api::ReplaceKeyResponse {})
    }

    async fn export_subject(
        &self,
        request: Request<api::ExportSubjectRequest>,
    ) -> Answer<Self::ExportSubjectStream> {
        let (by, request) = authorise(request)?;
        let json = self.exports.export(&by, &request.subject).await?;
        let chunks: Vec<_> = json
            .chunks(EXPORT_CHUNK)
            .map(|json| Ok(api::ExportSubjectResponse { json: json.to_vec() }))
            .collect();
        answer(stream::iter(chunks).boxed())
    }

    async fn erase_subject(
        &self,
        request: Request<api::EraseSubjectRequest>,
    ) -> Answer<api::EraseSubjectResponse> {
        let (by, request) = authorise(request)?;
        self.subjects.erase(&by, &request.subject).await?;
        answer(api::EraseSubjectResponse {})
    }
}

fn subject(row: &SubjectRow) -> api::Subject {
    api::Subject {
        name: row.name.clone(),
        model_version: row.version as u32,
        suspended: row.suspended,
        create_time: Some(timestamp(row.created_at)),
    }
}

fn overview(shown: Overview) -> api::GetSubjectResponse {
    api::GetSubjectResponse {
        subject: Some(subject(&shown.subject)),
        aliases: shown.aliases,
        model: shown.model.map(|model| messages::model(&model, shown.subject.version)),
        versions: shown.versions.into_iter().map(version).collect(),
        devices: shown.devices.iter().map(device).collect(),
        answer: Some(messages::answer(&shown.verdict, DEFAULT_POLICY)),
        enrollment_open: shown.enrollment.is_some(),
        vouch_held_because: shown.enrollment.map(|open| open.held_because).unwrap_or_default(),
    }
}

fn version(row: VersionRow) -> api::ModelVersion {
    api::ModelVersion {
        version: row.version as u32,
        create_time: Some(timestamp(row.created_at)),
        created_by: row.created_by,
        method: row.method,
        consent: row.consent,
    }
}

fn device(device: &DeviceOverview) -> api::Device {
    api::Device {
        name: device.name.to_string(),
        last_heard: Some(timestamp(device.heard_at)),
        sensors: device.sensors.iter().map(sensor).collect(),
        answer: (!device.name.is_inline()).then(|| messages::answer(&device.verdict, DEFAULT_POLICY)),
        clock_offsets: device
            .in_step
            .iter()
            .filter(|pair| pair.clock_offset != 0)
            .map(clock_offset)
            .collect(),
        failures: device.failures,
        worn_since: match device.presence.wear {
            Wear::Since(since) => Some(timestamp(since)),
            Wear::Unknown | Wear::Off => None,
        },
        off: device.presence.wear == Wear::Off,
        template_time: device
            .presence
            .today
            .as_ref()
            .map(|today| today.signed_in_at)
            .filter(|at| device.verdict.at - at < TODAY_LASTS)
            .map(timestamp),
        locked: device.locked_until.is_some(),
        locked_until: device.locked_until.filter(|until| *until != Lockout::FOR_GOOD).map(timestamp),
    }
}

fn sensor(sensor: &SensorReport) -> api::Sensor {
    api::Sensor {
        position: sensor.position.to_string(),
        rate_hz: tenths(sensor.rate),
        gyro_rate_hz: sensor.gyro_rate.map_or(0.0, tenths),
        clipped_share: probability(sensor.clipped_share),
        last_sample: Some(timestamp(sensor.last_sample)),
    }
}

fn clock_offset(pair: &InStep) -> api::ClockOffset {
    let [first, second] = pair.positions.map(|position| position.to_string());
    let (position, ahead_of) = if pair.clock_offset > 0 { (second, first) } else { (first, second) };
    api::ClockOffset { position, ahead_of, seconds: (pair.clock_offset.abs() / 10_000) as f64 / 100.0 }
}
