from benchmarks.targeting import ROUNDS, loop


def test_three_rounds_of_exploring_pass_the_checks_and_find_the_true_effect():
    rounds = list(loop(seed=1))
    assert len(rounds) == ROUNDS == 3
    for found in rounds:
        assert found["passed"]
        assert abs(found["error"]) < 3 * found["se"]
        assert found["naive"] > 5 * found["se"]  # so the probabilities are what removes the bias
        assert abs(found["earnings z"]) < 3
