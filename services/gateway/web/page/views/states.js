// A gang's states, grouped as the API's filter takes them.
export const inLine = "waiting,queued";
export const holdingRoom = "placed,binding,running,stopping";
export const ended = "succeeded,failed,cancelled";

export const isIn = (group, state) => group.split(",").includes(state);
