//! Pods and depth over time as SVG, a row for each load.

use anyhow::Result;
use plotters::{coord::Shift, prelude::*};

use super::{Comparison, pool::Second, rivals::Rule};

const WIDTH: u32 = 1100;
const ROW_HEIGHT: u32 = 210;
const POINTS: usize = 240;

pub fn draw(comparisons: &[Comparison]) -> Result<String> {
    let mut svg = String::new();
    {
        let size = (WIDTH, ROW_HEIGHT * comparisons.len() as u32);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        for (row, comparison) in page
            .split_evenly((comparisons.len(), 2))
            .chunks(2)
            .zip(comparisons)
        {
            panel(&row[0], comparison, "pods", |second| second.pods, false)?;
            panel(
                &row[1],
                comparison,
                "waiting",
                |second| second.waiting,
                true,
            )?;
        }
        page.present()?;
    }
    Ok(svg)
}

fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    comparison: &Comparison,
    title: &str,
    value: fn(&Second) -> u32,
    legend: bool,
) -> Result<()> {
    let traces = || comparison.rules.iter().map(|outcome| &outcome.trace);
    let seconds = traces().map(Vec::len).max().unwrap_or_default();
    let top = traces().flatten().map(value).max().unwrap_or_default();
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{}: {title}", comparison.load), ("sans-serif", 17))
        .margin(8)
        .margin_right(16)
        .x_label_area_size(32)
        .y_label_area_size(44)
        .build_cartesian_2d(
            0.0..seconds as f64 / 60.0,
            0.0..f64::from(top.max(5)) * 1.05,
        )?;
    (chart.configure_mesh())
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_desc("minutes")
        .x_label_formatter(&|minutes| format!("{minutes:.0}"))
        .y_labels(6)
        .y_label_formatter(&|count| format!("{count:.0}"))
        .draw()?;

    let step = seconds.div_ceil(POINTS);
    for outcome in &comparison.rules {
        let style = style(outcome.rule);
        let points = outcome
            .trace
            .chunks(step)
            .enumerate()
            .map(|(index, chunk)| {
                (
                    (index * step) as f64 / 60.0,
                    f64::from(chunk.iter().map(value).max().unwrap_or_default()),
                )
            });
        (chart.draw_series(LineSeries::new(points, style))?)
            .label(outcome.rule.to_string())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    if legend {
        (chart.configure_series_labels())
            .position(SeriesLabelPosition::UpperRight)
            .background_style(WHITE.mix(0.85))
            .draw()?;
    }
    Ok(())
}

/// Colours that stay apart under the common kinds of colour blindness.
fn style(rule: Rule) -> ShapeStyle {
    match rule {
        Rule::DoubleHalve => RGBColor(187, 187, 187).stroke_width(1),
        Rule::Aimd => RGBColor(0, 158, 115).mix(0.6).stroke_width(1),
        Rule::Hpa => RGBColor(230, 159, 0).stroke_width(2),
        Rule::Pwqd => RGBColor(0, 90, 181).stroke_width(2),
    }
}
