/** An expected failure whose `message` is shown to the user. */
export class UserError extends Error {}
