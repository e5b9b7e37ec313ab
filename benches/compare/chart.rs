//! The summary as a bar chart of ratios.

use std::fmt::Write;

use crate::summary::Row;

const LABELS_WIDTH: f64 = 190.0;
/// The length of a bar whose ratio is 1.
const UNIT: f64 = 220.0;
/// Longer bars are cut to this ratio, so that one bad row does not shrink the rest. Their figures stay exact.
const LONGEST: f64 = 3.0;
const ROW_HEIGHT: usize = 21;
const TOP: usize = 44;

pub fn svg(rows: &[&Row]) -> Result<String, std::fmt::Error> {
    let longest = rows.iter().map(|row| row.ratio).fold(1.5, f64::max).min(LONGEST);
    let (width, height) = (LABELS_WIDTH + UNIT * longest + 60.0, TOP + ROW_HEIGHT * rows.len() + 12);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-weight="bold">glasspool's time over the best bare peer's (shorter is better)</text>
"##
    );
    let parity = LABELS_WIDTH + UNIT;
    writeln!(svg, r##"<path d="M{parity} {}V{}" stroke="#888" stroke-dasharray="3"/>"##, TOP - 8, height - 6)?;
    for (place, row) in rows.iter().enumerate() {
        let (top, ratio) = (TOP + ROW_HEIGHT * place, row.ratio);
        let (length, baseline, colour) =
            (UNIT * ratio.min(LONGEST), top + 13, if ratio <= 1.0 { "#2a7fb8" } else { "#d9822b" });
        writeln!(svg, r#"<text x="{}" y="{baseline}" text-anchor="end">{}</text>"#, LABELS_WIDTH - 8.0, row.workload)?;
        writeln!(svg, r#"<rect x="{LABELS_WIDTH}" y="{top}" width="{length:.0}" height="17" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{:.0}" y="{baseline}">{ratio:.2}</text>"#, LABELS_WIDTH + length.max(UNIT) + 6.0)?;
    }
    Ok(svg + "</svg>\n")
}
