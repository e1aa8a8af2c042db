//! JSON, the trace and the picture.

use serde_json::Value;
use tilepipe_cpu::Emulator;
use tilepipe_cpu::profile::{Profile, Timeline};
use tilepipe_tile::prelude::*;

use crate::kernels::Add;

const NAME: &str = "</text><script>\"]]> & \\ é\u{1}\n";

/// A kernel, a tensor and a queue that are all called [`NAME`].
struct Named;

impl Kernel for Named {
    type Plan = ();

    fn name(&self) -> &str {
        NAME
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, _: &(), pipe: &Pipe<B>) -> Result<()> {
        let x = pipe.input::<f32>(NAME)?;
        let queue = pipe.queue::<f32, VecIn>(NAME, [1, 8192]);
        pipe.vector_phase(1, |core| {
            core.for_tiles(x.blocks([1, 8192]), |core, block| {
                core.free(core.fetch(&queue, x.tile(block)))
            })
        })
    }
}

fn add(cores: usize, elements: usize) -> Profile {
    let profile = Emulator::new().profile(&Add::new(cores, 256, 2), &Add::shapes(elements));
    profile.unwrap()
}

fn events(profile: &Profile) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&profile.to_trace()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn names_stay_text() {
    let shapes = Shapes::new().input(NAME, DType::F32, &[2, 8192]);
    let profile = Emulator::new().profile(&Named, &shapes).unwrap();
    let json: Value = serde_json::from_str(&profile.to_json()).unwrap();
    assert_eq!(json["kernel"], NAME);
    assert!(
        events(&profile)
            .iter()
            .any(|event| event["name"] == format!("load {NAME}"))
    );

    let svg = profile.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(
        !document
            .descendants()
            .any(|node| node.has_tag_name("script"))
    );
    let texts = document.descendants().filter_map(|node| node.text());
    let printable = NAME.trim_end_matches(['\u{1}', '\n']);
    assert!(texts.filter(|text| text.contains(printable)).count() >= 2);
}

#[test]
fn json_holds_the_profile() {
    let profile = add(3, 3000);
    let json: Value = serde_json::from_str(&profile.to_json()).unwrap();
    assert!((json["microseconds"].as_f64().unwrap() - profile.microseconds).abs() < 1e-4);
    assert_eq!(json["limiting_pipe"]["unit"], "AIV MTE2");
    assert_eq!(json["pipes"].as_array().unwrap().len(), 4);
    assert_eq!(json["memories"][0]["capacity_bytes"], 188_160);
    assert_eq!(profile.to_json(), add(3, 3000).to_json());
}

#[test]
fn the_trace_of_a_short_launch_holds_all_its_work_without_overlap() {
    let profile = add(3, 30_000);
    let events = events(&profile);
    let slices: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
    let number = |event: &Value, key: &str| event[key].as_f64().unwrap();
    for pair in slices
        .windows(2)
        .filter(|pair| pair[0]["tid"] == pair[1]["tid"])
    {
        assert!(number(pair[0], "ts") + number(pair[0], "dur") <= number(pair[1], "ts") + 1e-9);
    }
    let traced: f64 = slices.iter().map(|slice| number(slice, "dur")).sum();
    let busy: f64 = profile
        .pipes
        .iter()
        .map(|pipe| pipe.busy_microseconds)
        .sum();
    assert!((traced / (3.0 * busy) - 1.0).abs() < 0.01);
    let stores = slices.iter().filter(|slice| slice["name"] == "store out");
    assert_eq!(stores.count(), 30_000_usize.div_ceil(256));
}

#[test]
fn files_stay_small_however_long_the_launch() {
    let [long, longer] = [1 << 22, 1 << 24].map(|elements| add(4, elements));
    for size in
        [Profile::to_trace, Profile::to_svg].map(|to| to(&longer).len() * 10 / to(&long).len())
    {
        assert!(size <= 11);
    }
    assert!(longer.to_trace().len() < 10_000_000 && longer.to_svg().len() < 500_000);
    assert!(longer.to_svg().contains("Utilisation of all cores"));
}

#[test]
fn a_timeline_has_a_panel_for_each_profile() {
    let (short, long) = (add(1, 1000), add(2, 100_000));
    let svg = Timeline::new()
        .panel("first", &short)
        .panel("second", &long)
        .to_string();
    roxmltree::Document::parse(&svg).unwrap();
    assert!(svg.contains("first: an estimated") && svg.contains("second: an estimated"));
    roxmltree::Document::parse(&Timeline::new().to_string()).unwrap();
}
