//! A bar for each scenario.

use std::path::Path;

use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

const BAR: i32 = 24;
const LABELS: i32 = 300;
const FULL: f64 = 440.0;

pub fn draw(path: &Path, bars: &[(String, f64)]) -> anyhow::Result<()> {
    let canvas =
        SVGBackend::new(path, (820, (BAR * (bars.len() as i32 + 2)) as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let text = |side| TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
    canvas.draw_text(
        "Share of the valve or quota used",
        &text(HPos::Left),
        (LABELS, BAR * 3 / 4),
    )?;
    for (place, (name, percent)) in (1..).zip(bars) {
        let middle = BAR * place + BAR;
        let bar = |percent: f64, colour: RGBColor| {
            let end = LABELS + (FULL * percent.min(100.0) / 100.0) as i32;
            Rectangle::new([(LABELS, middle - 8), (end, middle + 8)], colour.filled())
        };
        canvas.draw(&bar(100.0, RGBColor(229, 231, 235)))?;
        canvas.draw(&bar(*percent, RGBColor(37, 99, 235)))?;
        canvas.draw_text(name, &text(HPos::Right), (LABELS - 10, middle))?;
        canvas.draw_text(
            &format!("{percent:.1}%"),
            &text(HPos::Left),
            (LABELS + FULL as i32 + 10, middle),
        )?;
    }
    Ok(canvas.present()?)
}
