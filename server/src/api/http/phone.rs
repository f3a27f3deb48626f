//! Lets a phone with the Sensor Logger app be a gateway.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query, State},
};
use serde::{Deserialize, Serialize};
use stridegate_engine::{
    Position,
    device::{Batch, Wear},
    signal::Recording,
};
use stridegate_recordings::sensor_logger::Message;
use utoipa::{IntoParams, ToSchema};

use super::failure::Failure;
use crate::{
    auth::{Grant, may},
    error::{Error, Result},
    ingest::{Intake, Upload},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PushOptions {
    /// The device's name; the app's device id if not given.
    device: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// False for a message without acceleration or `wear`, such as the app's test.
    stored: bool,
    /// Whether it completed a window of gait.
    usable: bool,
}

/// Takes one HTTP push of the Sensor Logger app as a batch.
#[utoipa::path(
    post,
    path = "/v1/subjects/{subject}/sensor-logger/{position}",
    params(("subject" = String, Path), ("position" = String, Path, description = "Such as `pocket`"), PushOptions),
    request_body(content = Object, description = "The app's message"),
    security(("bearer" = [])),
    responses(
        (status = 200, description = "Taken", body = Receipt),
        (status = "default", description = "Refused, with the codes of Verify", body = Failure),
    ),
)]
pub async fn sensor_logger(
    State(intake): State<Arc<Intake>>,
    by: Grant<may::Ingest>,
    Path((subject, position)): Path<(String, String)>,
    Query(options): Query<PushOptions>,
    body: Bytes,
) -> Result<Json<Receipt>> {
    fn bad(error: impl ToString) -> Error {
        Error::BadSamples(error.to_string())
    }
    let message = Message::parse(&body).map_err(bad)?;
    let track = message.track(position.parse::<Position>().map_err(bad)?).map_err(bad)?;
    let (wear, wear_at) = message.wear();
    if track.is_none() && wear == Wear::Unknown {
        return Ok(Json(Receipt { stored: false, usable: false }));
    }
    let samples = Recording::new(Vec::from_iter(track)).map_err(bad)?;
    let batch = Batch { stream: message.session_id, sequence: message.message_id, samples, wear, wear_at };
    let device = options.device.unwrap_or(message.device_id);
    let usable = intake.submit(&by, Upload { subject, device, batch })?.await?;
    Ok(Json(Receipt { stored: true, usable }))
}
