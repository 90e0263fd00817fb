package query

import (
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/wire"
)

// AllQueues takes the place of the queue in the subject of a question about every queue. No queue
// can have this name, so NATS permissions can keep such questions from tenants.
const AllQueues = "_all"

// A question's subject is a prefix, the queue, pool or cluster that it is about, a dot, and its name.
const (
	gatewayPrefix      = wire.Prefix
	poolOwnerPrefix    = "muster.owner.pool."
	clusterOwnerPrefix = "muster.owner.cluster."
	advisorPrefix      = "muster.owner.advice."
)

// The gateway answers these questions, each of which is about a queue.
var (
	Get    = Question[GangRequest, Gang]{gatewayPrefix, "get"}
	Why    = Question[GangRequest, Explanation]{gatewayPrefix, "why"}
	Logs   = Question[LogsRequest, LogPage]{gatewayPrefix, "logs"}
	List   = Question[ListRequest, Page[Gang]]{gatewayPrefix, "list"}
	Nodes  = Question[NodesRequest, Page[Node]]{gatewayPrefix, "nodes"}
	Queues = Question[PageRequest, Page[Queue]]{gatewayPrefix, "queues"}
	Pools  = Question[PageRequest, Page[Pool]]{gatewayPrefix, "pools"}
	Advise = Question[AdviceRequest, Advice]{gatewayPrefix, "advise"}
	Rules  = Question[struct{}, config.Rules]{gatewayPrefix, "rules"}

	Events   = Question[wire.Request, wire.Page]{gatewayPrefix, wire.Events}
	Position = Question[wire.PositionRequest, uint64]{gatewayPrefix, wire.Position}
)

// Owners answer these questions. Tenants cannot ask them.
var (
	// PoolWhy asks a pool's owner why the gang with an id waits.
	PoolWhy = Question[string, gang.Wait]{poolOwnerPrefix, "why"}
	// PoolStatus asks a native pool's owner for the queues' shares and the reservations.
	PoolStatus = Question[struct{}, model.PoolStatus]{poolOwnerPrefix, "standing"}
	// ClusterLogs asks a cluster's owner what an attempt's members on that cluster wrote.
	ClusterLogs = Question[ClusterLogsRequest, []LogChunk]{clusterOwnerPrefix, "logs"}
	// ClusterUsage asks a local cluster's owner what its members have used.
	ClusterUsage = Question[UsageRequest, Page[advice.Usage]]{clusterOwnerPrefix, "usage"}
	// ClusterMembers asks a cluster's owner which of the installation's members are alive on some
	// nodes. The answer comes from the cluster itself, whatever the records say.
	ClusterMembers = Question[MembersRequest, []LiveMember]{clusterOwnerPrefix, "members"}
	// Advisor asks the advise service for its report on a queue.
	Advisor = Question[AdvisorRequest, Advice]{advisorPrefix, "report"}
)
