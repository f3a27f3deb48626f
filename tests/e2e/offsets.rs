//! A phone and a watch, each with a clock of its own.

use stridegate::api::Reason;
use stridegate_engine::{BodyPart, Micros, Position, SECOND, Side, signal::Recording, simulate::Walker};
use stridegate_tests::*;

/// With the clock at `position` so far ahead.
fn apart(walk: &Recording, position: Position, offset: Micros) -> Recording {
    let mut both = walk.only(|other| other != position);
    both.extend(walk.only(|own| own == position).starting_at(walk.start() + offset));
    both
}

#[tokio::test]
async fn a_steady_offset_between_two_parts_is_learned_and_shown() {
    let rig = Rig::with_alice(&wearer_of_two(1)).await;
    for (name, millis) in [("a", 120), ("b", -350), ("c", 800), ("d", -700)] {
        let walk = apart(&rig.fresh(&wearer_of_two(1), 12.0), BodyPart::Wrist.into(), millis * 1000);
        rig.play(&rig.device(name), walk).await.unwrap();
        assert_eq!(rig.reason(name).await, Reason::Match, "{millis}");
        let shown = rig.show("alice").await.devices.pop().unwrap().clock_offsets.remove(0);
        let ahead = if shown.position == "wrist" { shown.seconds } else { -shown.seconds };
        assert!((ahead - millis as f64 / 1000.0).abs() < 0.05, "{millis}: {shown:?}");
    }
}

#[tokio::test]
async fn left_and_right_get_no_offset_not_even_by_way_of_a_third_position() {
    let [left, right] = [Side::Left, Side::Right].map(|side| Position::new(BodyPart::Thigh, Some(side)));
    let walker = Walker::new(1, [left, right, BodyPart::Wrist.into()]);
    let rig = Rig::with_alice(&walker).await;
    let legs = rig.fresh(&walker, 12.0).only(|position| position.part() == BodyPart::Thigh);
    rig.play(&rig.device("legs"), apart(&legs, right, SECOND / 4)).await.unwrap();
    assert_eq!(rig.reason("legs").await, Reason::OutOfStep);

    rig.play(&rig.device("all"), apart(&rig.fresh(&walker, 12.0), right, SECOND / 4)).await.unwrap();
    let exported = export(&rig.admin, "alice").await;
    assert_eq!(exported["devices"][0]["summary"]["in_step"].as_array().unwrap().len(), 1);
}
