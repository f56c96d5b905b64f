//! Finds the best sequence of labels when each change of label has a cost.

/// One phrase's score for each label, and the cost of a label that differs from the previous phrase's.
pub struct ViterbiStep {
    pub scores: Vec<f32>,
    pub switch_penalty: f32,
}

/// Returns the index of the label for each of `steps` that maximizes the scores minus the penalties.
pub fn find_best_path(steps: &[ViterbiStep]) -> Vec<usize> {
    let Some(first) = steps.first() else { return Vec::new() };
    let mut totals = first.scores.clone();
    let mut predecessors: Vec<Vec<usize>> = Vec::new();
    for step in &steps[1..] {
        let best = find_maximum(&totals);
        let best_total = totals[best];
        let penalty = step.switch_penalty.max(0.0);
        let step_predecessors = predecessors.push_mut(Vec::new());
        for (label, (total, score)) in totals.iter_mut().zip(&step.scores).enumerate() {
            // Totals are kept relative to the best, so that a long meeting loses no precision.
            let deficit = best_total - *total;
            step_predecessors.push(if deficit <= penalty { label } else { best });
            *total = score - deficit.min(penalty);
        }
    }
    let mut path = vec![find_maximum(&totals)];
    for step_predecessors in predecessors.iter().rev() {
        path.push(step_predecessors[path[path.len() - 1]]);
    }
    path.reverse();
    path
}

fn find_maximum(values: &[f32]) -> usize {
    (0..values.len()).max_by(|a, b| values[*a].total_cmp(&values[*b])).expect("there is at least one label")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_as_good_as_the_best_of_all_paths() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let create_step =
                |_| ViterbiStep { scores: vec![rng.f32(), rng.f32(), rng.f32()], switch_penalty: rng.f32() };
            let steps: Vec<_> = (0..5).map(create_step).collect();
            let score_path = |path: &[usize]| {
                let is_switch = |index: usize| index > 0 && path[index] != path[index - 1];
                let score_step = |(index, step): (usize, &ViterbiStep)| {
                    step.scores[path[index]] - f32::from(is_switch(index)) * step.switch_penalty
                };
                steps.iter().enumerate().map(score_step).sum::<f32>()
            };
            let all_paths = (0..243).map(|code| [1, 3, 9, 27, 81].map(|power| code / power % 3));
            let best_score = all_paths.map(|path| score_path(&path)).fold(f32::MIN, f32::max);
            assert!(score_path(&find_best_path(&steps)) > best_score - 1e-5);
        }
    }
}
