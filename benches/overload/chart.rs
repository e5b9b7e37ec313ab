//! The steady loads as four panels: useful work and latency, without retries and with.

use std::fmt::{Result, Write};

use crate::LEVELS;
use crate::clients::Score;
use crate::servers::{OURS, SERVERS};

const COLOURS: [&str; SERVERS.len()] =
    ["#0b5cad", "#35b0e8", "#c0392b", "#e08e0b", "#8e44ad", "#1e8449", "#222222", "#8d8d8d"];
/// Of a panel's plot, and from one panel to the next.
const SIZE: (f64, f64) = (360.0, 190.0);
const PITCH: (f64, f64) = (440.0, 270.0);

struct Measure {
    title: &'static str,
    /// The value at the top of the axis.
    top: f64,
    of: fn(&Score) -> Option<f64>,
}

/// `results` begin with each of the levels, without retries and then with.
pub fn svg(results: &[[Score; SERVERS.len()]]) -> std::result::Result<String, std::fmt::Error> {
    let mut svg = String::from(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="890" height="610" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
"##,
    );
    for (place, server) in SERVERS.iter().enumerate() {
        let (x, y) = (56 + 205 * (place / 2), 20 + 20 * (place % 2));
        writeln!(
            svg,
            r#"<path d="M{x} {y}h28" {}/><text x="{}" y="{}">{}</text>"#,
            stroke(place),
            x + 36,
            y + 4,
            server.name
        )?;
    }
    let clients = [("clients give up after 500 ms", 500.0), ("clients also retry twice", 2_000.0)];
    for (column, ((clients, longest), levels)) in clients.into_iter().zip(results.chunks(LEVELS.len())).enumerate() {
        let useful =
            Measure { title: "Useful work, % of capacity", top: 100.0, of: |score| Some(100.0 * score.useful) };
        let latency = Measure { title: "p99 of those served, ms", top: longest, of: |score| Some(1e3 * score.p99?) };
        for (row, measure) in [useful, latency].iter().enumerate() {
            let (x, y) = (56.0 + PITCH.0 * column as f64, 95.0 + PITCH.1 * row as f64);
            writeln!(svg, r#"<g transform="translate({x} {y})">"#)?;
            writeln!(svg, r#"<text y="-14"><tspan font-weight="bold">{}</tspan>: {clients}</text>"#, measure.title)?;
            axes(&mut svg, measure.top)?;
            // Ours are wider, and lie beneath, so that a line which agrees with them still shows.
            (0..SERVERS.len()).try_for_each(|place| line(&mut svg, measure, levels, place))?;
            svg += "</g>\n";
        }
    }
    Ok(svg + "</svg>\n")
}

fn stroke(place: usize) -> String {
    format!(r#"fill="none" stroke="{}" stroke-width="{}""#, COLOURS[place], if place < OURS { 4.0 } else { 1.5 })
}

fn x_of(level: f64) -> f64 {
    SIZE.0 * (level / LEVELS[0]).ln() / (LEVELS[LEVELS.len() - 1] / LEVELS[0]).ln()
}

fn axes(svg: &mut String, top: f64) -> Result {
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let y = SIZE.1 * (1.0 - share);
        writeln!(svg, r##"<path d="M0 {y}h{}" stroke="#ddd"/>"##, SIZE.0)?;
        writeln!(svg, r#"<text x="-6" y="{}" text-anchor="end">{}</text>"#, y + 4.0, share * top)?;
    }
    for level in LEVELS {
        writeln!(svg, r#"<text x="{:.0}" y="{}" text-anchor="middle">{level}×</text>"#, x_of(level), SIZE.1 + 17.0)?;
    }
    let (x, y) = (SIZE.0 / 2.0, SIZE.1 + 34.0);
    writeln!(svg, r##"<text x="{x}" y="{y}" text-anchor="middle" fill="#555">offered load, times capacity</text>"##)
}

/// A server that served nobody has no latency, and its line ends there.
fn line(svg: &mut String, measure: &Measure, levels: &[[Score; SERVERS.len()]], place: usize) -> Result {
    let point = |(level, scores): (&f64, &[Score; SERVERS.len()])| {
        Some(format!("{:.0},{:.0}", x_of(*level), SIZE.1 * (1.0 - (measure.of)(&scores[place])? / measure.top)))
    };
    let points: Vec<_> = LEVELS.iter().zip(levels).map_while(point).collect();
    writeln!(svg, r#"<polyline points="{}" {}/>"#, points.join(" "), stroke(place))
}
