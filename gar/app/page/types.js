// The data that gar gives the page. Times are in seconds, and a team is 0 or 1.

/**
 * @typedef {object} Report What never changes, from report.py.
 * @property {string} name The original video's name, without its folder.
 * @property {string} video The name of the video file beside the page.
 * @property {number} duration
 * @property {number} width
 * @property {number} height
 * @property {number} fps
 * @property {?string} view "side", "end", or null if it is not known.
 * @property {string[]} warnings
 * @property {?string} token What the server wants with a change, or null in a page from disk.
 * @property {{before: number, after: number}} clip How much is played around an event.
 * @property {{stretch: number, sample: number, units: number}} movement See report.py.
 */

/**
 * @typedef {object} Match The corrected match, from review.py.
 * @property {number} revision
 * @property {string} basis Tells one prediction from another.
 * @property {{name: string, side: ?string}[]} labels
 * @property {?Teams} teams Null in a sport that keeps no score.
 * @property {boolean} is_scouted A scout's file gives the sets and the points.
 * @property {MatchEvent[]} events
 * @property {Rally[]} rallies
 * @property {Figure[]} figures
 */

/**
 * @typedef {object} MatchEvent
 * @property {string} id
 * @property {number} time
 * @property {string} label
 * @property {boolean} checked The analyst has changed or confirmed it.
 * @property {?string} predicted The model's label, or null for an added event.
 * @property {number} confidence
 * @property {?string} rally Its rally's id.
 * @property {?number} team
 * @property {?Scouted} scouted
 * @property {?number} player The track of the player who touched the ball.
 * @property {number[]} influential The tracks that drove the model's choice.
 */

/**
 * @typedef {object} RallyState
 * @property {number} start
 * @property {number} end
 * @property {?{time: number, side: string}} serve
 * @property {?string} winner A side.
 * @property {boolean} opens_set
 * @property {boolean} swaps_ends
 * @property {boolean} checked
 */

/**
 * @typedef {object} Standing
 * @property {number} set_number
 * @property {number[]} points
 * @property {number[]} sets
 * @property {number} left_team
 * @property {?number} server
 * @property {?number} winner
 * @property {boolean} is_sure
 * @property {?string} doubt What seems to be wrong at this rally.
 */

/** @typedef {{player: ?string, grade: string}} Scouted What a scout says of a touch or a serve. */

/** @typedef {{id: string, state: RallyState, standing: ?Standing, scouted: ?Scouted}} Rally */

/**
 * @typedef {object} Teams
 * @property {string[]} names
 * @property {boolean} first_starts_left
 * @property {number} best_of
 * @property {number[]} sets_before
 * @property {number[]} points_before
 * @property {boolean} beach
 * @property {number[][]} set_scores
 */

/**
 * @typedef {object} Figure
 * @property {string} title
 * @property {number} team
 * @property {?string} player
 * @property {string} text
 * @property {string[]} rallies The ids of the rallies behind it.
 * @property {string[]} events The same for events.
 */

/** @typedef {{time: number, label: string, checked: boolean}} EventState */

/**
 * What corrections.py takes: a thing as the page showed it, and as it is to be. Null is no thing.
 * @typedef {{kind: "event", id: string, before: ?EventState, after: ?EventState}
 *   | {kind: "rally", id: string, before: ?RallyState, after: ?RallyState}
 *   | {kind: "teams", before: Teams, after: Teams}} Edit
 */

/** @typedef {{title: string, edits: Edit[], basis: string}} Change Saved whole, or refused. */

/** @typedef {{kind: "event" | "rally", id: string}} Choice */

/** @typedef {Choice & {time: number, confidence: number}} Doubt */

/**
 * @typedef {object} Filter An empty text lets everything through.
 * @property {string} activity
 * @property {string} team
 * @property {string} side
 * @property {string} player As playerKey gives it.
 * @property {string} grade
 * @property {boolean} doubtful
 * @property {?{title: string, team: number, player: ?string}} figure
 */

/** @typedef {[number, number]} Span A start and an end. */

export {};
