"""Pixel art as text. Each letter is a colour of `PALETTE`; a creature is a body and two frames of legs."""

PALETTE = {
    "k": (24, 18, 34),
    "w": (250, 246, 232),
    "W": (188, 184, 178),
    "e": (122, 126, 146),
    "E": (78, 80, 102),
    "s": (246, 198, 156),
    "y": (255, 218, 84),
    "o": (246, 136, 48),
    "r": (214, 56, 62),
    "R": (140, 32, 56),
    "g": (142, 190, 104),
    "G": (86, 134, 82),
    "b": (84, 146, 250),
    "B": (50, 84, 184),
    "c": (150, 240, 255),
    "p": (150, 98, 200),
    "P": (96, 58, 146),
    "n": (142, 98, 68),
    "N": (92, 62, 52),
}

WIZARD = (
    """
    .....bb........
    ....Bbbb.....c.
    ....Bbbb....cwc
    ...Byyyyb....c.
    .BBbbbbbbbb..n.
    ...Wsksks....n.
    ...Wsssss....n.
    ...Bwwwwwb...n.
    ..BbbwwwbbbbsN.
    ..Bbbbwbbbb..n.
    ..sByyyyyb...n.
    ...Bbbbbbb...n.
    ..BBbbbbbbb..n.
    """,
    "...NN...NN.....",
    ".....NNNN......",
)
ZOMBIE = (
    """
    ...NNNNN....
    ..NNggggg...
    ..Ggyrgyr...
    ..Ggggggg...
    ..GGgkwkg...
    ...GGggg....
    ..Nnnnnngggg
    ..Nnnnnn...g
    ..NnnGgggg..
    ..Nnnnnn.g..
    ..EEEnEE....
    ..EEEEEE....
    """,
    "..EE..EE.... ..GG..GGG...",
    "...EEEE..... ...GGGGG....",
)
SKELETON = (
    """
    ...wwwww....
    ..Wwwwwww..e
    ..Wkkwkkw..w
    ..Wkrwkrw..w
    ..Wwwkwww..w
    ...wWwWw...w
    .....W.....w
    ..WwwwwwW.yy
    .W..EwE..wwn
    .w.wwwww....
    ....EwE.....
    ...WwwwW....
    """,
    "...W...w.... ...ww..ww...",
    "....W.w..... ....wwww....",
)
DEMON = (
    """
    .w.........w.
    .wW.......Ww.
    ..WWrrrrrWW..
    ...Rrrrrrr...
    ...Ryyrryy...
    ...Rrrrrrr...
    ..RRrwkkwrr..
    .Rrrrrrrrrrr.
    RrRRroooorRrr
    Rr.Rroooor.rr
    ww.Rrroorr.ww
    ...NNNyyNN...
    """,
    "...Rr...Rr... ..kkk...kkk..",
    "....Rr.Rr.... ....kk.kkk...",
)
BAT = (
    """
    P.............P
    Pp...p...p...pP
    Ppp..ppppp..ppP
    PPppppypyppppPP
    .PPPPpppppPPPP.
    .P.P.pwpwp.P.P.
    ......PPP......
    ...............
    """,
    """
    ...............
    .....p...p.....
    .....ppppp.....
    ...pppypyppp...
    .pppPpppppPppp.
    pPPPPpwpwpPPPPp
    PP.P..PPP..P.PP
    P.............P
    """,
)
GEM = "..c.. .cwb. ccbbB cbbbB .bbB. ..B.."
GEM_COLOURS = ("cbB", "wgG", "yrR")
BLADE = """
    ..ww........
    ...Www......
    ....Wwww....
    .....Wwww...
    ..y..Wwww...
    nnyeeeWwwc..
    ..y..Wwww...
    .....Wwww...
    ....Wwww....
    ...Www......
    ..ww........
"""
DIGITS = (
    "www w.w w.w w.w www",
    ".w. ww. .w. .w. www",
    "www ..w www w.. www",
    "www ..w .ww ..w www",
    "w.w w.w www ..w ..w",
    "www w.. www ..w www",
    "www w.. www w.w www",
    "www ..w ..w .w. .w.",
    "www w.w www w.w www",
    "www w.w www ..w www",
)
SCENERY = (
    "..eeee.. .eeeeeE. eeeEeeeE eeEEEeeE eeeEeeeE eeeEeeeE eeeeeeeE GeeeeeGE GGeGeeGG",
    "..eE... ..eE... eeeeeeE EEeeEEE ..eE... ..eE... ..eE... .GeEG.. GGGGGG.",
    "..eee.. .eeeeE. eeeeEEE .EEEEE.",
    ".RrR. RwrrR ..W.. ..W..",
)
