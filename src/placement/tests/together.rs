use super::*;

#[test]
fn the_order_is_one_in_which_the_emptiest_node_is_always_the_right_one() {
    let outcome = |taken: &str, sizes: &[&str]| {
        let world = World::new("abc", "111").pod("old", "c", &cpu(taken));
        sizes
            .iter()
            .enumerate()
            .fold(world, |world, (n, size)| world.pod(&format!("web{n}"), "a", &cpu(size)))
            .outcome()
    };
    // The large pod must go second, when the first has made the other node the emptier.
    assert_eq!(outcome("1", &["3", "2", "2"]), "cbb");
    // 1.5 + 1.5 on c and 4 on b is the only packing. It works only if the large pod goes first.
    assert_eq!(outcome("1", &["4", "1500m", "1500m"]), "bcc");
}

#[test]
fn an_incoming_pod_joins_the_one_that_its_affinity_names() {
    let dependent = format!("{}, {}", cpu("2"), term("podAffinity", "db", "host", ""));
    let world = World::new("abc", "111").pod("cache", "a", &dependent).pod("db", "a", &cpu("1"));
    let outcome = world.pod("web", "a", &cpu("3")).outcome();
    assert!(["bbc", "ccb"].contains(&outcome.as_str()), "{outcome}");
}

#[test]
fn the_first_of_a_self_affine_group_may_go_anywhere() {
    let spec = term("podAffinity", "web", "zone", "");
    let world = || World::new("abc", "123").pod("web1", "a", &spec).pod("web2", "a", &spec);
    assert_eq!(world().outcome(), "bb");
    assert_eq!(world().pod("web3", "c", &spec).outcome(), "cc");
}

#[test]
fn preemption_frees_capacity_once_and_only_for_those_that_may() {
    let world = |policy| {
        let spec = format!("priority: 10, preemptionPolicy: {policy}, {}", cpu("3"));
        World::new("ab", "11").pod("low", "b", &cpu("4")).pod("web1", "a", &spec).pod("web2", "a", &spec)
    };
    assert_eq!(world("PreemptLowerPriority").outcome(), "!-");
    assert_eq!(world("Never").outcome(), "--");
    let shy = format!("priority: 10, {}", term("podAntiAffinity", "low", "host", ""));
    assert_eq!(World::new("ab", "11").pod("low", "b", "").pod("web", "a", &shy).outcome(), "!");
}

#[test]
fn a_stale_twin_is_no_destination() {
    let world = World::new("ab", "11").pod("web", "a", "");
    let request = Request {
        draining: vec!["a"],
        excluded: vec!["b"],
        incoming_pods: world.incoming_pods(),
        ..Request::default()
    };
    std::assert_matches!(Scheduler::new(&world.0).place(&request)[0].placement, Placement::Nowhere { .. });
}

#[test]
fn no_node_is_ever_overfilled_and_no_stranded_pod_fits_the_rest() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sizes: Vec<u32> = (0..random.usize(1..9)).map(|_| random.u32(1..30) * 100).collect();
        let add = |world: World, (i, size)| world.pod(&format!("web{i}"), "a", &cpu(&format!("{size}m")));
        let outcome = sizes.iter().enumerate().fold(World::new("abcd", "1111"), add).outcome();
        let on = |node| sizes.iter().zip(outcome.chars()).filter(move |(_, n)| *n == node).map(|(size, _)| *size);
        for used in "bcd".chars().map(|node| on(node).sum::<u32>()) {
            assert!(used <= 4000 && on('-').all(|size| used + size > 4000), "seed {seed}: {sizes:?} {outcome}");
        }
    }
}

#[test]
fn a_shared_survey_gives_each_node_its_own_answer() {
    let names: Vec<_> = (0..60).map(|index| format!("n{index}")).collect();
    let shy = term("podAntiAffinity", "web", "host", "");
    let add = |world: World, name: &String| world.node(name, "").pod(&format!("web-{}", &name[1..]), name, &shy);
    let full = || names.iter().fold(World::new("", ""), add);
    let spacious = full().node("last", "").pod("old", "last", &cpu("3"));
    let reasons = "0/60 nodes fit: 59 node(s) didn't match pod anti-affinity rules, 1 node(s) were unschedulable";
    let stranded = Placement::Nowhere { reasons: reasons.into() };
    for (world, expected) in
        [(full(), stranded), (spacious, Placement::Fits { node: "last".into(), beside_original: true })]
    {
        let scheduler = Scheduler::new(&world.0);
        for name in &names {
            let incoming_pods = world.0.pods.on_node(name).map(AsRef::as_ref).collect();
            let answers = scheduler.place(&Request { draining: vec![name], incoming_pods, ..Request::default() });
            assert_eq!(answers[0].placement, expected);
        }
    }
}
