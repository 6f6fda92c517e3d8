//! Sites and stacks through the library's reader.

use std::time::Duration;

use kernelscope::{By, Format, Profile, Reader};

use super::program::training;
use crate::support::{Scene, TRACE};

#[test]
fn the_reader_gives_sites_and_each_events_stack() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    let reader = Reader::open(scene.path(TRACE)).unwrap();
    let report = reader.report_by(By::Site).unwrap();
    let (first, micros) = (&report.sites()[0], |us| Some(Duration::from_micros(us)));
    assert_eq!(first.site.to_string(), "train.py:41 in step");
    assert_eq!(
        (first.launches, first.device_time, first.backward_time),
        (20, micros(850), micros(650))
    );
    assert_eq!(report.operations()[0].site.as_ref(), Some(&first.site));
    let stack = reader.events().nth(3).unwrap().unwrap().stack.unwrap();
    assert_eq!(
        (stack.operator(), stack.module(), stack.is_backward()),
        (Some("aten::linear"), Some("layers.0"), true)
    );
    assert_eq!(
        Vec::from_iter(stack.frames().map(|frame| frame.line)),
        [Some(9), Some(41), None, None]
    );
    assert_eq!(stack.site().as_ref(), Some(&first.site));
}

#[test]
fn a_copy_and_a_json_export_keep_the_stacks() {
    for write in [|scene: &Scene| training(scene, TRACE), super::exports::graph as fn(&Scene)] {
        let scene = Scene::no_driver();
        write(&scene);
        let (profile, path) = (Profile::open(scene.path(TRACE)).unwrap(), scene.path("out"));
        let stacks = |profile: &Profile| {
            Vec::from_iter(
                profile.events().map(Result::unwrap).map(|it| (it.stack.unwrap(), it.replay_stack)),
            )
        };
        profile.export(&path, Format::Trace).unwrap();
        assert_eq!(stacks(&Profile::open(&path).unwrap()), stacks(&profile));
        profile.export(&path, Format::Json).unwrap();
        assert_eq!(stacks(&Profile::open_json(&path).unwrap()), stacks(&profile));
    }
}
