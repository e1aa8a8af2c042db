//! Profiles as a picture.

use std::fmt::{self, Write};

use tilepipe_lowering::Pipe;

use super::text::percent;
use super::unit::pipe_name;
use super::{Lane, PipeUsage, Profile, microseconds, place};
use crate::a2;

const WIDTH: f64 = 1000.0;
/// Where the time axis starts and ends.
const LEFT: f64 = 170.0;
const RIGHT: f64 = WIDTH - 60.0;
const ROW: f64 = 22.0;
const BAR: f64 = 16.0;
/// About the width of a character in a bar.
const CHARACTER: f64 = 5.6;
/// A long launch is shown in detail until a typical pipe has run this many instructions.
const SPANS_SHOWN: usize = 48;

/// One or more profiles on the same time scale. Its `Display` is an SVG document.
///
/// A panel shows the pipes of the first block, instruction by instruction. If the launch is too
/// long for that, it shows the start, and above it the utilisation of all cores throughout.
///
/// ```
/// # use tilepipe_clock::{Profile, Timeline};
/// # fn draw(before: &Profile, after: &Profile) -> std::io::Result<()> {
/// let timeline = Timeline::new().panel("before", before).panel("after", after);
/// std::fs::write("timeline.svg", timeline.to_string())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Timeline<'a> {
    panels: Vec<(&'a str, &'a Profile)>,
}

impl<'a> Timeline<'a> {
    /// No panels yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a panel below the others.
    #[must_use]
    pub fn panel(mut self, title: &'a str, profile: &'a Profile) -> Self {
        self.panels.push((title, profile));
        self
    }
}

impl fmt::Display for Timeline<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let profiles = || self.panels.iter().map(|&(_, profile)| profile);
        let whole = profiles().fold(1.0_f64, |longest, each| longest.max(each.microseconds));
        let window = profiles().filter_map(window).fold(whole, f64::min);
        let mut canvas = Canvas::default();
        for &(title, profile) in &self.panels {
            canvas.panel(title, profile, whole, window)?;
        }
        let height = canvas.y + ROW / 2.0;
        writeln!(
            formatter,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222">"##
        )?;
        writeln!(
            formatter,
            r#"<rect width="100%" height="100%" fill="white"/>"#
        )?;
        writeln!(formatter, "{}</svg>", canvas.body)
    }
}

fn first_block(profile: &Profile) -> impl Iterator<Item = &Lane> {
    (profile.detail.lanes.iter()).take_while(|lane| lane.core_index.block == 0)
}

/// How much of the launch can be shown in detail, unless that is all of it.
fn window(profile: &Profile) -> Option<f64> {
    let working = first_block(profile).filter(|lane| lane.unit.pipe() != Pipe::Scalar);
    let end = |lane: &Lane| {
        lane.spans
            .get(SPANS_SHOWN)
            .map_or(f64::INFINITY, |span| span.start)
    };
    let mut ends: Vec<_> = working.map(end).collect();
    ends.sort_by(f64::total_cmp);
    let typical = ends.get(ends.len() / 2).copied();
    let cuts = first_block(profile).filter_map(|lane| lane.cut);
    let window = microseconds(cuts.chain(typical).fold(f64::INFINITY, f64::min));
    (window < profile.microseconds).then_some(window)
}

#[derive(Default)]
struct Canvas {
    body: String,
    /// The bottom of what has been drawn.
    y: f64,
}

impl Canvas {
    fn panel(&mut self, title: &str, profile: &Profile, whole: f64, window: f64) -> fmt::Result {
        let (time, cores) = (profile.microseconds, profile.cores());
        self.y += ROW / 2.0;
        let heading = format!("{title}: an estimated {time:.1} µs on {cores}");
        self.line(r#"font-size="15" font-weight="bold""#, &heading)?;
        self.line("", &profile.verdict())?;
        if window < whole {
            self.line(r#"font-weight="bold""#, "Utilisation of all cores")?;
            for pipe in &profile.pipes {
                self.utilisation(profile, pipe, whole)?;
            }
            self.axis(whole)?;
            let heading = format!("Instructions of block 0 in the first {window:.1} µs");
            self.line(r#"font-weight="bold""#, &heading)?;
        }
        let mut core_index = None;
        for lane in first_block(profile) {
            if core_index.replace(lane.core_index) != Some(lane.core_index) {
                self.y += 6.0;
                self.text(
                    [12.0, self.y + 12.0],
                    r##"fill="#666""##,
                    &lane.core_index.name(profile),
                )?;
            }
            self.instructions(profile, lane, window)?;
            if let Some(pipe) = profile.pipe(lane.unit).filter(|_| window >= whole) {
                self.text([RIGHT + 8.0, self.y + 12.0], "", &percent(pipe.utilisation))?;
            }
            self.y += ROW;
        }
        self.axis(window)
    }

    fn utilisation(&mut self, profile: &Profile, pipe: &PipeUsage, whole: f64) -> fmt::Result {
        self.row(&pipe.unit.to_string())?;
        let bottom = self.y + BAR;
        write!(
            self.body,
            r#"<path fill="{}" d="M{LEFT} {bottom}"#,
            colour(pipe.unit.pipe())
        )?;
        for (share, stretches) in pipe.history.iter().zip(1..) {
            let end = microseconds(f64::from(stretches) * profile.detail.stretch);
            let (x, y) = (
                x(end.min(profile.microseconds), whole),
                bottom - share * BAR,
            );
            write!(self.body, "V{y:.1}H{x:.1}")?;
        }
        writeln!(self.body, r#"V{bottom}Z"/>"#)?;
        self.text([RIGHT + 8.0, self.y + 12.0], "", &percent(pipe.utilisation))?;
        self.y += ROW;
        Ok(())
    }

    /// Instructions too narrow to tell apart become one bar, which bounds the picture's size.
    fn instructions(&mut self, profile: &Profile, lane: &Lane, window: f64) -> fmt::Result {
        self.row(pipe_name(lane.unit.pipe()))?;
        let edge = |cycles| x(microseconds(cycles).min(window), window);
        let launched = edge(a2::LAUNCH);
        if lane.unit.pipe() == Pipe::Scalar && launched - LEFT > 8.0 * CHARACTER {
            let style = r##"font-size="10" fill="#666" text-anchor="middle""##;
            self.text([(LEFT + launched) / 2.0, self.y + 11.5], style, "launch")?;
        }
        let spans = lane
            .spans
            .iter()
            .take_while(|span| edge(span.start) < RIGHT);
        let mut spans = spans.peekable();
        while let Some(first) = spans.next() {
            let (left, mut right, mut count) = (edge(first.start), edge(first.end), 1);
            let mut busy = right - left;
            while let Some(next) = spans.next_if(|next| edge(next.end) - left < 3.0) {
                (right, count) = (edge(next.end), count + 1);
                busy += right - edge(next.start);
            }
            let label = &profile.detail.labels[first.label as usize];
            let mut note = label.name.clone();
            note.extend(label.site.map(|site| format!(", {}", place(site))));
            note.extend((count > 1).then(|| format!(", and {} more", count - 1)));
            let width = if busy > 3.0 {
                busy - 0.8
            } else {
                busy.max(0.3)
            };
            writeln!(
                self.body,
                r#"<rect x="{left:.1}" y="{}" width="{width:.1}" height="{BAR}" fill="{}"><title>{}</title></rect>"#,
                self.y,
                colour(lane.unit.pipe()),
                Escaped(&note),
            )?;
            if label.name.chars().count() as f64 * CHARACTER + 4.0 < width {
                let style = r#"font-size="10" fill="white" text-anchor="middle""#;
                self.text([left + width / 2.0, self.y + 11.5], style, &label.name)?;
            }
        }
        Ok(())
    }

    fn row(&mut self, name: &str) -> fmt::Result {
        self.text([LEFT - 8.0, self.y + 12.0], r#"text-anchor="end""#, name)?;
        let (y, width) = (self.y, RIGHT - LEFT);
        writeln!(
            self.body,
            r##"<rect x="{LEFT}" y="{y}" width="{width}" height="{BAR}" fill="#f1f1f1"/>"##
        )
    }

    fn axis(&mut self, end: f64) -> fmt::Result {
        let power = 10_f64.powf((end / 10.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
        let step = steps
            .find(|step| end / step <= 10.0)
            .unwrap_or(10.0 * power);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        for tick in 0..=(end / step) as u32 {
            let time = f64::from(tick) * step;
            let (x, y) = (x(time, end), self.y - 4.0);
            writeln!(self.body, r##"<path stroke="#888" d="M{x:.1} {y}v5"/>"##)?;
            let style = r##"text-anchor="middle" fill="#666""##;
            self.text([x, y + 17.0], style, &format!("{time:.decimals$}"))?;
        }
        self.text([RIGHT + 26.0, self.y + 13.0], r##"fill="#666""##, "µs")?;
        self.y += ROW;
        Ok(())
    }

    fn line(&mut self, style: &str, text: &str) -> fmt::Result {
        self.y += ROW;
        self.text([12.0, self.y - 8.0], style, text)
    }

    fn text(&mut self, [x, y]: [f64; 2], style: &str, text: &str) -> fmt::Result {
        writeln!(
            self.body,
            r#"<text x="{x:.1}" y="{y:.1}" {style}>{}</text>"#,
            Escaped(text)
        )
    }
}

fn x(time: f64, end: f64) -> f64 {
    LEFT + time / end * (RIGHT - LEFT)
}

fn colour(pipe: Pipe) -> &'static str {
    match pipe {
        Pipe::Scalar => "#777777",
        Pipe::Mte2 => "#2a6fb5",
        Pipe::Mte1 => "#7a58b0",
        Pipe::Cube | Pipe::Vector => "#d1600f",
        Pipe::Mte3 | Pipe::Fixpipe => "#23875a",
    }
}

/// Text that stays text in XML, which has no way to write most control characters.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => formatter.write_str("&amp;"),
            '<' => formatter.write_str("&lt;"),
            '>' => formatter.write_str("&gt;"),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => {
                formatter.write_char(char::REPLACEMENT_CHARACTER)
            }
            _ => formatter.write_char(character),
        })
    }
}
