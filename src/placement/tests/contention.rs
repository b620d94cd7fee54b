use itertools::Itertools;

use super::*;

fn sized(world: World, name: &str, node: &str, millis: u32) -> World {
    world.pod(name, node, &cpu(&format!("{millis}m")))
}

#[test]
fn a_small_pod_waits_for_the_large_ones_whose_only_places_it_could_take() {
    let world = sized(sized(sized(World::new("abcd", "1111"), "x", "b", 1800), "y", "c", 1800), "z", "d", 3000);
    let world = sized(sized(sized(world, "db0", "a", 2000), "db1", "a", 2000), "web", "a", 500);
    let turns = world.forecast().into_iter().map(|forecast| forecast.turn.unwrap());
    assert_eq!(
        turns.map(|turn| (turn.position, turn.holds_from)).collect_vec(),
        [(0, Some(2)), (1, Some(2)), (2, None)]
    );
}

#[test]
fn equal_pods_that_just_fit_hold_nobody_up() {
    let world = (0..8).fold(World::new("abc", "111"), |world, n| sized(world, &format!("web{n}"), "a", 1000));
    assert!(world.forecast().iter().all(|forecast| forecast.turn.unwrap().holds_from.is_none()));
}

#[test]
fn the_lead_is_as_long_as_the_last_place_has_capacity_to_spare() {
    for (spare, lead) in [(0, 0), (1, 1), (5, 5), (7, 7)] {
        let world =
            World::new("ac", "11").node("b", "metadata: {labels: {disk: ssd}}, status: {allocatable: {pods: 99}}");
        let world =
            world.pod("db", "a", &format!("nodeSelector: {{disk: ssd}}, {}", cpu(&format!("{}m", 4000 - 100 * spare))));
        let world = (0..8).fold(world, |world, n| sized(world, &format!("web{n}"), "a", 100));
        assert_eq!(world.forecast()[0].turn, Some(Turn { position: 0, holds_from: Some(1 + lead) }), "{spare}");
    }
}

#[test]
fn a_pod_waits_if_its_presence_would_close_the_only_place_of_another() {
    let owned = |uid: &str, spec: &str| {
        format!("metadata: {{ownerReferences: [{{uid: {uid}, controller: true}}]}}, spec: {{{spec}}}")
    };
    let (port, away_from) = ("containers: [{ports: [{hostPort: 80}]}]", |app| term("podAntiAffinity", app, "host", ""));
    let cases =
        [(&*away_from("web"), "", Some(1)), ("", &away_from("db"), Some(1)), (port, port, Some(1)), (port, "", None)];
    for (db, web, holds_from) in cases {
        let world =
            World::new("abc", "112").pod_with("db", "a", &owned("db", &format!("nodeSelector: {{zone: z1}}, {db}")));
        let world = world.pod_with("web", "a", &owned("web", web));
        assert_eq!(world.forecast()[0].turn, Some(Turn { position: 0, holds_from }), "{db} {web}");
        let second = if holds_from.is_some() { Admission::Contended } else { Admission::Safe };
        assert_eq!(Scheduler::new(&world.0).admit(&world.request(), 1), [second], "{db} {web}");
    }
}

#[test]
fn pods_of_one_size_share_the_reasons_of_a_full_cluster_and_a_smaller_one_still_fits() {
    let world = (0..4).fold(World::new("ab", "11"), |world, n| sized(world, &format!("web{n}"), "a", 1500));
    let world = sized(world, "small", "a", 1000);
    assert_eq!(world.outcome(), "bbb--");
    assert_eq!(world.reasons(), "0/2 nodes fit: 1 Insufficient cpu, 1 node(s) were unschedulable");
}

#[test]
fn a_pending_pod_is_scheduled_first() {
    let world = || sized(World::new("ab", "11"), "web", "a", 3000);
    assert_eq!(sized(world(), "waiting", "", 2000).outcome(), "-");
    assert_eq!(sized(world(), "hopeless", "", 9000).outcome(), "b");
}

#[test]
fn only_the_victims_that_are_needed_are_named_and_no_placeholder() {
    let urgent = format!("priority: 10, {}", cpu("2"));
    let victims = |priority: i32| {
        let world =
            World::new("ab", "11").pod("web", "a", &urgent).pod("keep", "b", &format!("priority: 5, {}", cpu("2")));
        match world.pod("low", "b", &format!("priority: {priority}, {}", cpu("2"))).place().pop() {
            Some(Placement::Preempts { victims, .. }) => victims.iter().join(" "),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!([0, -1].map(victims), ["shop/low", ""]);
}

#[test]
fn an_autoscaler_adds_only_what_it_has() {
    let managed = "metadata: {labels: {karpenter.sh/nodepool: main, zone: z2}}";
    let outcome =
        |spec: &str| sized(World::new("a", "1").node("b", managed), "old", "b", 4000).pod("web", "a", spec).outcome();
    let one_cpu = |more: &str| format!("{}, {more}", cpu("1"));
    assert_eq!(outcome(&cpu("4")), "+");
    assert_eq!(outcome(&cpu("5")), "-");
    assert_eq!(outcome(&one_cpu("nodeSelector: {zone: z1}")), "-");
    assert_eq!(outcome(&one_cpu("nodeSelector: {kubernetes.io/hostname: b}")), "-");
    assert_eq!(outcome(&one_cpu(&term("podAntiAffinity", "old", "kubernetes.io/hostname", ""))), "+");
    assert_eq!(outcome(&one_cpu(&term("podAntiAffinity", "old", "zone", ""))), "-");
}

/// Whether every pod finds a node, in every order and whichever fitting node the scheduler picks.
fn always_fit(free: &mut [u32], pods: &[u32]) -> bool {
    (0..pods.len()).all(|next| {
        let rest = [&pods[..next], &pods[next + 1..]].concat();
        let fitting = (0..free.len()).filter(|&node| free[node] >= pods[next]).collect_vec();
        !fitting.is_empty()
            && fitting.into_iter().all(|node| {
                free[node] -= pods[next];
                let holds = always_fit(free, &rest);
                free[node] += pods[next];
                holds
            })
    })
}

#[test]
fn pods_that_are_admitted_together_fit_whatever_the_scheduler_does() {
    let mut held_back = 0;
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut free: Vec<u32> = (0..3).map(|_| random.u32(1..40) * 100).collect();
        let sizes: Vec<u32> = (0..random.usize(1..5)).map(|_| random.u32(1..25) * 100).collect();
        let neighbours = free.iter().zip(["b", "c", "d"]);
        let world =
            neighbours.fold(World::new("abcd", "1111"), |world, (free, node)| sized(world, node, node, 4000 - free));
        let world =
            sizes.iter().enumerate().fold(world, |world, (n, size)| sized(world, &format!("web{n}"), "a", *size));
        let answers = Scheduler::new(&world.0).admit(&world.request(), 0);
        let admitted = sizes.iter().zip(&answers).filter(|(_, answer)| **answer == Admission::Safe);
        assert!(always_fit(&mut free, &admitted.map(|(size, _)| *size).collect_vec()), "seed {seed}");
        assert_ne!(answers[0], Admission::Contended, "seed {seed}");
        held_back += usize::from(answers.contains(&Admission::Contended));
    }
    assert!((20..300).contains(&held_back), "{held_back}");
}
