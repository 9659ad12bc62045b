"""The rollback example."""

from examples import rollback


def test_both_peers_confirm_the_frames_of_a_game_that_had_every_input_in_time():
    peers, world, expected = rollback.play(frames=150, lag=6, seed=2), rollback.new_world(2), []
    for buttons in zip(*(peer.own for peer in peers), strict=True):
        rollback.play_frame(world, list(buttons))
        expected.append(world.digest())
    assert sum(world.resource(rollback.Score).hits) > 0
    for peer in peers:
        assert peer.digests == expected and peer.confirmed == 150 and peer.replayed > 20
