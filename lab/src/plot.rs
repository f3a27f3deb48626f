//! Charts, as SVG.

use std::ops::Range;

use itertools::Itertools;
use plotters::prelude::*;
use stridegate_engine::{
    Micros, SECOND,
    signal::{LONGEST_STEP, Track},
    stride::Bout,
};

const COLOURS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0)];
const USABLE: RGBColor = RGBColor(0, 158, 115);
const FONT: (&str, i32) = ("sans-serif", 16);

/// Points across a signal's plot. A longer signal is drawn by its extremes.
const SIGNAL_WIDTH: u32 = 1600;

pub(crate) struct Axis {
    label: &'static str,
    range: Range<f64>,
    /// Whether percentages are placed by their normal deviate, as on a DET curve.
    deviate: bool,
}

pub(crate) struct Chart {
    x: Axis,
    y: Axis,
    lines: Vec<(&'static str, Vec<(f64, f64)>)>,
    diagonal: bool,
}

impl Axis {
    pub fn linear(label: &'static str, range: Range<f64>) -> Self {
        Self { label, range, deviate: false }
    }

    pub fn deviate(label: &'static str) -> Self {
        Self { label, range: 0.1..60.0, deviate: true }
    }

    fn place(&self, value: f64) -> f64 {
        let value = value.clamp(self.range.start, self.range.end);
        // Tukey's approximation of the normal quantile.
        if self.deviate {
            4.91 * ((value / 100.0).powf(0.14) - (1.0 - value / 100.0).powf(0.14))
        } else {
            value
        }
    }

    fn ticks(&self) -> Vec<f64> {
        if self.deviate {
            return vec![0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 40.0, 60.0];
        }
        let steps = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 500.0].into_iter();
        let step =
            steps.clone().find(|step| self.range.end - self.range.start <= 8.0 * step).unwrap_or(1000.0);
        ((self.range.start / step).ceil() as i32..=(self.range.end / step) as i32)
            .map(|tick| f64::from(tick) * step)
            .collect()
    }
}

impl Chart {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, lines: Vec::new(), diagonal: false }
    }

    pub fn line(mut self, name: &'static str, points: &[(f64, f64)]) -> Self {
        let placed = points.iter().map(|(x, y)| (self.x.place(*x), self.y.place(*y)));
        let visible = placed.dedup_by(|a, b| (a.0 - b.0).abs() + (a.1 - b.1).abs() < 0.01).collect();
        self.lines.push((name, visible));
        self
    }

    pub fn diagonal(self) -> Self {
        Self { diagonal: true, ..self }
    }

    pub fn svg(&self) -> anyhow::Result<String> {
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (480, 380)).into_drawing_area();
            let [x, y] =
                [&self.x, &self.y].map(|axis| axis.place(axis.range.start)..axis.place(axis.range.end));
            let mut chart = ChartBuilder::on(&area)
                .margin(16)
                .x_label_area_size(46)
                .y_label_area_size(56)
                .build_cartesian_2d(x.clone(), y.clone())?;
            chart
                .configure_mesh()
                .disable_mesh()
                .x_labels(0)
                .y_labels(0)
                .x_desc(self.x.label)
                .y_desc(self.y.label)
                .axis_desc_style(FONT)
                .draw()?;
            for (axis, across) in [(&self.x, true), (&self.y, false)] {
                for tick in axis.ticks() {
                    let at = axis.place(tick);
                    let ends =
                        if across { [(at, y.start), (at, y.end)] } else { [(x.start, at), (x.end, at)] };
                    chart.draw_series(LineSeries::new(ends, BLACK.mix(0.1)))?;
                    let ((left, top), text) = (chart.backend_coord(&ends[0]), tick.to_string());
                    let width = 7 * text.len() as i32;
                    area.draw(&Text::new(
                        text,
                        if across { (left - width / 2, top + 8) } else { (left - width - 8, top - 5) },
                        FONT,
                    ))?;
                }
            }
            if self.diagonal {
                chart.draw_series(LineSeries::new([(x.start, y.start), (x.end, y.end)], BLACK.mix(0.4)))?;
            }
            for ((name, points), colour) in self.lines.iter().zip(COLOURS) {
                let series =
                    chart.draw_series(LineSeries::new(points.iter().copied(), colour.stroke_width(2)))?;
                series
                    .label(*name)
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2)));
            }
            if self.lines.len() > 1 {
                chart
                    .configure_series_labels()
                    .position(SeriesLabelPosition::UpperRight)
                    .label_font(FONT)
                    .draw()?;
            }
        }
        Ok(svg)
    }
}

/// Each track's magnitude, with its usable stretches shaded and its strides marked. Times in `bouts`
/// count from `origin`.
pub fn signal(tracks: &[(&Track, Vec<Bout>)], origin: Micros) -> anyhow::Result<String> {
    let seconds = |micros: Micros| micros as f64 / SECOND as f64;
    let length = tracks.iter().map(|(track, _)| track.end() - origin).fold(SECOND, Micros::max);
    let column = length / Micros::from(SIGNAL_WIDTH) + 1;
    let mut svg = String::new();
    {
        let area =
            SVGBackend::with_string(&mut svg, (SIGNAL_WIDTH, 260 * tracks.len() as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        for (area, (track, bouts)) in area.split_evenly((tracks.len(), 1)).iter().zip(tracks) {
            let size = |value: [f32; 3]| f64::from(value.iter().map(|axis| axis * axis).sum::<f32>().sqrt());
            let top = 1.1 * track.samples().iter().map(|sample| size(sample.value)).fold(1.0, f64::max);
            let title = format!("{}: usable stretches in green, strides in orange", track.position());
            let mut chart = ChartBuilder::on(area)
                .caption(title, FONT)
                .margin(12)
                .x_label_area_size(40)
                .y_label_area_size(56)
                .build_cartesian_2d(0.0..seconds(length), 0.0..top)?;
            chart
                .configure_mesh()
                .disable_mesh()
                .x_desc("s")
                .y_desc("m/s²")
                .label_style(FONT)
                .y_labels(5)
                .draw()?;
            let shade = |bout: &Bout| {
                Rectangle::new(
                    [(seconds(bout.span.start), 0.0), (seconds(bout.span.end), top)],
                    USABLE.mix(0.15).filled(),
                )
            };
            chart.draw_series(bouts.iter().map(shade))?;
            let strides = bouts.iter().flat_map(|bout| &bout.strides).dedup_by(|a, b| **b - **a < 3 * column);
            chart.draw_series(strides.map(|at| {
                PathElement::new(
                    [(seconds(*at), 0.94 * top), (seconds(*at), top)],
                    COLOURS[1].stroke_width(2),
                )
            }))?;
            for stretch in track.samples().chunk_by(|a, b| b.at - a.at <= LONGEST_STEP.max(column)) {
                let extremes = stretch.chunk_by(|a, b| a.at / column == b.at / column).flat_map(|samples| {
                    let (low, high) = samples
                        .iter()
                        .map(|sample| size(sample.value))
                        .minmax()
                        .into_option()
                        .unwrap_or_default();
                    [low, high].map(|value| (seconds(samples[0].at - origin), value))
                });
                chart.draw_series(LineSeries::new(extremes.dedup(), COLOURS[0]))?;
            }
        }
    }
    Ok(svg)
}
