//! A study as tables, and as one HTML page that needs no other file.

use itertools::Itertools;
use maud::{DOCTYPE, PreEscaped, html};

use super::{Estimate, Study};
use crate::plot::{Axis, Chart};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;max-width:64rem;margin:2rem auto;padding:0 1rem;color:#1b1f23;background:#fff}\
    table{border-collapse:collapse}td,th{padding:.2rem 1.2rem .2rem 0;border-bottom:1px solid #ddd;text-align:right}\
    td:first-child,th:first-child{text-align:left}section{display:flex;flex-wrap:wrap;gap:1rem}figure{margin:0;max-width:480px}\
    svg{max-width:100%;height:auto}figcaption{color:#555}";

/// Of each size of a set of positions, the terminal shows this many.
const BEST_SETS: usize = 5;

pub struct Table {
    pub title: &'static str,
    /// The first is the header.
    pub rows: Vec<Vec<String>>,
}

impl Study {
    /// With `brief`, only the best sets of positions are listed.
    pub fn tables(&self, brief: bool) -> Vec<Table> {
        let (figures, walks) = (&self.figures, &self.continuous);
        let percent = |value: f64| format!("{value:.1}%");
        let estimate = |name: &str, Estimate { value, low, high }| {
            vec![name.into(), percent(value), format!("{low:.1}-{high:.1}%")]
        };
        let plain = |name: &str, value: String| vec![name.into(), value];
        let time = |seconds: Option<usize>| seconds.map_or("never".into(), |seconds| format!("{seconds} s"));
        let table = |title, header: &[&str], rows: Vec<Vec<String>>| Table {
            title,
            rows: [header.iter().map(|name| name.to_string()).collect()].into_iter().chain(rows).collect(),
        };
        let of_size = |size| {
            self.positions.iter().filter(move |(set, _)| set.len() == size).take(if brief {
                BEST_SETS
            } else {
                usize::MAX
            })
        };
        let tables = [
            table(
                "Probes of up to 10 s",
                &["figure", "value", "95% interval"],
                vec![
                    estimate("Equal error rate (EER)", figures.eer),
                    estimate("Least total error", figures.least_total_error),
                    estimate("False accepts at no false rejects (ZeroFRR)", figures.zero_frr),
                    estimate("Rank-1 identification", figures.rank_1),
                    plain("Strangers accepted, default policy", percent(figures.false_accepts)),
                    plain("Genuine accepted", percent(figures.genuine_accepted)),
                    plain("Genuine rejected", percent(figures.genuine_rejected)),
                    plain("Calibration cost (cllr)", format!("{:.2}", figures.cllr)),
                    plain(
                        "Genuine and impostor trials",
                        format!("{} and {}", figures.genuine_trials, figures.impostor_trials),
                    ),
                ],
            ),
            table(
                "Whole walks, asked every second",
                &["figure", "value"],
                vec![
                    plain("Length of a walk (median)", time(walks.walk_seconds)),
                    plain("Time to first accept (median)", time(walks.time_to_first_accept)),
                    plain(
                        "Genuine walks ever rejected",
                        format!("{} of {}", percent(walks.genuine_ever_rejected), walks.genuine_walks),
                    ),
                    plain(
                        "Strangers' walks ever accepted",
                        format!("{} of {}", percent(walks.strangers_ever_accepted), walks.stranger_walks),
                    ),
                    plain("Takeover leaves accept (median)", time(walks.takeover_leaves_accept)),
                    plain("Takeover reaches reject (median)", time(walks.takeover_reaches_reject)),
                ],
            ),
            table(
                "Experiments",
                &["experiment", "EER", "genuine accepted", "false accepts"],
                self.experiments
                    .iter()
                    .map(|one| {
                        vec![
                            one.name.clone(),
                            percent(one.eer),
                            percent(one.genuine_accepted),
                            percent(one.false_accepts),
                        ]
                    })
                    .collect(),
            ),
            table(
                "Seconds of evidence",
                &["seconds", "EER"],
                self.seconds
                    .iter()
                    .map(|(seconds, eer)| plain(&seconds.to_string(), percent(*eer)))
                    .collect(),
            ),
            table(
                "Where to put sensors",
                &["positions", "EER"],
                (1..=3).flat_map(of_size).map(|(set, eer)| plain(&set.join(" + "), percent(*eer))).collect(),
            ),
            table(
                "Not enrolled",
                &["subject", "why"],
                self.refused.iter().map(|(name, why)| plain(name, why.clone())).collect(),
            ),
        ];
        tables.into_iter().filter(|table| table.rows.len() > 1).collect()
    }

    pub fn headline(&self) -> String {
        format!("{} people, method {}: {}.", self.people, self.method, self.design)
    }

    pub fn html(&self, name: &str) -> anyhow::Result<String> {
        let charts: Vec<_> = self
            .charts()
            .into_iter()
            .map(|(chart, caption)| chart.svg().map(|svg| (svg, caption)))
            .try_collect()?;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Stridegate on " (name) }
                style { (PreEscaped(STYLE)) }
                h1 { "Stridegate on " (name) }
                p { (self.headline()) " Half were enrolled and the rest were strangers; then the halves swapped. Recordings of one day flatter every method." }
                @for (index, table) in self.tables(false).iter().enumerate() {
                    h2 { (table.title) }
                    table {
                        tr { @for cell in &table.rows[0] { th { (cell) } } }
                        @for row in &table.rows[1..] { tr { @for cell in row { td { (cell) } } } }
                    }
                    @if index == 0 {
                        h2 { "Curves" }
                        section { @for (svg, caption) in &charts { figure { (PreEscaped(svg)) figcaption { (caption) } } } }
                    }
                }
            }
        };
        Ok(page.into_string())
    }

    fn charts(&self) -> [(Chart, &'static str); 5] {
        let curves = &self.curves;
        let ranks = curves.cmc.len() as f64;
        let by_seconds = self.seconds.iter().map(|(seconds, eer)| (*seconds as f64, *eer)).collect_vec();
        let worst = by_seconds.iter().map(|(_, eer)| *eer).fold(5.0, f64::max);
        let (genuine, impostor) = (histogram(&curves.genuine_scores), histogram(&curves.impostor_scores));
        let tallest = genuine.iter().chain(&impostor).map(|(_, share)| *share).fold(1.0, f64::max);
        let percent = |label| Axis::linear(label, 0.0..100.0);
        [
            (
                Chart::new(Axis::deviate("false accepts, %"), Axis::deviate("false rejects, %"))
                    .line("", &curves.det)
                    .diagonal(),
                "DET: both errors at every threshold. The curve crosses the diagonal at the EER.",
            ),
            (
                Chart::new(Axis::linear("rank", 1.0..ranks), percent("identified, %")).line("", &curves.cmc),
                "CMC: probes whose own subject is within this rank among the enrolled.",
            ),
            (
                Chart::new(Axis::linear("score", -2.0..3.0), Axis::linear("trials, %", 0.0..1.1 * tallest))
                    .line("genuine", &genuine)
                    .line("impostor", &impostor),
                "Score distributions. Zero is even odds for one position.",
            ),
            (
                Chart::new(percent("stated confidence, %"), percent("genuine, %"))
                    .line("", &curves.calibration)
                    .diagonal(),
                "Calibration, at even prior odds. Above the diagonal, the confidence is too modest.",
            ),
            (
                Chart::new(
                    Axis::linear("seconds of evidence", 3.0..10.0),
                    Axis::linear("EER, %", 0.0..1.1 * worst),
                )
                .line("", &by_seconds),
                "Error against seconds of evidence.",
            ),
        ]
    }
}

/// The share of `scores` in each tenth from -2 to 3, with those outside at the ends.
fn histogram(scores: &[f64]) -> Vec<(f64, f64)> {
    let counts = scores.iter().map(|score| ((score * 10.0).round() as i32).clamp(-20, 30)).counts();
    (-20..=30)
        .map(|bin| {
            (
                f64::from(bin) / 10.0,
                100.0 * *counts.get(&bin).unwrap_or(&0) as f64 / scores.len().max(1) as f64,
            )
        })
        .collect()
}
