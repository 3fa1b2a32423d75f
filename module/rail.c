// SPDX-License-Identifier: GPL-2.0
/*
 * One reliable queue pair, set up by hand so that it needs no address or route.
 *
 * The poller polls the send queue's completions and never asks for an interrupt. The engine's
 * rare messages come the other way by interrupt, so an idle channel costs the poller nothing.
 */
#include "rail.h"

#include <linux/random.h>

#include "poller.h"

/*
 * 537 ms a try and seven tries. mlx5 does not go below about 268 ms whatever is asked, and a
 * retry count of 7 would mean for ever on soft-RoCE.
 */
#define TWR_ACK_TIMEOUT 17
#define TWR_RETRIES 6
#define TWR_RNR_RETRIES 6
#define TWR_HOP_LIMIT 64
#define TWR_24_BITS 0xffffff

/* Each receive buffer has cache lines of its own, as streaming DMA requires. */
#define TWR_INBOX_STRIDE 128
#define TWR_INBOX_SIZE (TWR_ENG_RECV_DEPTH * TWR_INBOX_STRIDE)
static_assert(TWR_ENG_MESSAGE_SIZE <= TWR_INBOX_STRIDE);

static int post_receive(struct twr_mod_rail *rail, unsigned int index)
{
	struct ib_sge sge = {
		.addr = rail->inbox_dma + index * TWR_INBOX_STRIDE,
		.length = TWR_INBOX_STRIDE,
		.lkey = rail->qp->pd->local_dma_lkey,
	};
	struct ib_recv_wr wr = { .wr_cqe = &rail->receives[index], .sg_list = &sge, .num_sge = 1 };

	ib_dma_sync_single_for_device(rail->qp->device, sge.addr, sge.length, DMA_FROM_DEVICE);
	return ib_post_recv(rail->qp, &wr, NULL);
}

static void received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct twr_mod_rail *rail = cq->cq_context;
	unsigned int index = wc->wr_cqe - rail->receives;
	unsigned int offset = index * TWR_INBOX_STRIDE;

	/* The queue pair is broken; its send side finds that out too, and knows why. */
	if (wc->status != IB_WC_SUCCESS)
		return;

	twr_engine_lock();
	/* Once it has stopped listening, twr_rail_close() may be destroying the queue pair. */
	if (rail->listening) {
		ib_dma_sync_single_for_cpu(cq->device, rail->inbox_dma + offset, TWR_INBOX_STRIDE,
					   DMA_FROM_DEVICE);
		twr_eng_receive(rail->eng, rail->inbox + offset,
				min_t(u32, wc->byte_len, TWR_INBOX_STRIDE));
	}
	if (rail->listening && post_receive(rail, index))
		twr_eng_rail_failed(rail->eng, TWR_FAULT_RAIL_ERROR);
	twr_engine_unlock_and_wake();
}

/* Never armed, but mlx5 calls it all the same when the device fails. */
static void send_cq_interrupt(struct ib_cq *cq, void *context)
{
}

static int create_qp(struct twr_mod_rail *rail, struct ib_pd *pd)
{
	struct ib_qp_init_attr init = {
		.send_cq = rail->send_cq,
		.recv_cq = rail->recv_cq,
		.cap.max_send_wr = TWR_ENG_SEND_DEPTH,
		.cap.max_recv_wr = TWR_ENG_RECV_DEPTH,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.cap.max_inline_data = TWR_ENG_MESSAGE_SIZE,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.port_num = TWR_PORT,
		.qp_access_flags = IB_ACCESS_REMOTE_WRITE,
	};
	struct ib_qp *qp = ib_create_qp(pd, &init);
	int error;

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	rail->qp = qp;

	/* The driver has written back what it granted. */
	if (init.cap.max_inline_data < TWR_ENG_MESSAGE_SIZE ||
	    init.cap.max_send_wr < TWR_ENG_SEND_DEPTH)
		error = -EOPNOTSUPP;
	else
		error = ib_modify_qp(qp, &attr,
				     IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
					     IB_QP_ACCESS_FLAGS);
	for (int i = 0; i < TWR_ENG_RECV_DEPTH && !error; i++) {
		rail->receives[i].done = received;
		error = post_receive(rail, i);
	}
	if (error) {
		ib_destroy_qp(qp);
		rail->qp = NULL;
	}
	return error;
}

int twr_rail_open(struct twr_mod_rail *rail, const struct twr_mod_path *path, struct ib_pd *pd)
{
	struct ib_cq_init_attr send_cq = { .cqe = TWR_ENG_SEND_DEPTH };
	struct ib_device *device = pd->device;
	int error;

	rail->inbox = kzalloc(TWR_INBOX_SIZE, GFP_KERNEL_ACCOUNT);
	if (!rail->inbox)
		return -ENOMEM;
	rail->inbox_dma = ib_dma_map_single(device, rail->inbox, TWR_INBOX_SIZE, DMA_FROM_DEVICE);
	error = ib_dma_mapping_error(device, rail->inbox_dma) ? -ENOMEM : 0;
	if (error)
		goto free_inbox;
	rail->send_cq = ib_create_cq(device, send_cq_interrupt, NULL, rail, &send_cq);
	error = PTR_ERR_OR_ZERO(rail->send_cq);
	if (error)
		goto unmap_inbox;
	rail->recv_cq = ib_alloc_cq_any(device, rail, TWR_ENG_RECV_DEPTH, IB_POLL_WORKQUEUE);
	error = PTR_ERR_OR_ZERO(rail->recv_cq);
	if (error)
		goto destroy_send_cq;
	error = create_qp(rail, pd);
	if (error)
		goto free_recv_cq;

	rail->path = *path;
	rail->psn = get_random_u32() & TWR_24_BITS;
	return 0;

free_recv_cq:
	ib_free_cq(rail->recv_cq);
destroy_send_cq:
	ib_destroy_cq(rail->send_cq);
unmap_inbox:
	ib_dma_unmap_single(device, rail->inbox_dma, TWR_INBOX_SIZE, DMA_FROM_DEVICE);
free_inbox:
	kfree(rail->inbox);
	return error;
}

void twr_rail_close(struct twr_mod_rail *rail)
{
	struct ib_device *device;

	if (!rail->qp)
		return;
	device = rail->qp->device;
	ib_destroy_qp(rail->qp);
	rail->qp = NULL;
	ib_free_cq(rail->recv_cq);
	ib_destroy_cq(rail->send_cq);
	ib_dma_unmap_single(device, rail->inbox_dma, TWR_INBOX_SIZE, DMA_FROM_DEVICE);
	kfree(rail->inbox);
}

static int ready_to_receive(struct twr_mod_rail *rail)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_RTR,
		.path_mtu = rail->path.mtu,
		.dest_qp_num = rail->eng->remote.qpn & TWR_24_BITS,
		.rq_psn = rail->eng->remote.psn & TWR_24_BITS,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = IB_RNR_TIMER_010_24,
		.ah_attr.type = RDMA_AH_ATTR_TYPE_ROCE,
	};

	/* The core looks up the MAC and the hop limit for user callers only. */
	rdma_ah_set_port_num(&attr.ah_attr, TWR_PORT);
	rdma_ah_set_grh(&attr.ah_attr, &rail->path.remote_gid, 0, rail->path.gid_index,
			TWR_HOP_LIMIT, twr_eng_traffic_class(rail->eng, rail->path.traffic_class));
	memcpy(attr.ah_attr.roce.dmac, rail->path.remote_mac, ETH_ALEN);

	return ib_modify_qp(rail->qp, &attr,
			    IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
				    IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
}

static int ready_to_send(struct twr_mod_rail *rail)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_RTS,
		.sq_psn = rail->psn,
		.timeout = TWR_ACK_TIMEOUT,
		.retry_cnt = TWR_RETRIES,
		.rnr_retry = TWR_RNR_RETRIES,
		.max_rd_atomic = 1,
	};

	return ib_modify_qp(rail->qp, &attr,
			    IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
				    IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC);
}

int twr_rail_connect(struct twr_mod_rail *rail)
{
	if (!rail->qp)
		return -ENODEV;
	return ready_to_receive(rail) ?: ready_to_send(rail);
}

void twr_rail_halt(struct twr_mod_rail *rail)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	/* This fails only on a device that has stopped altogether. */
	if (rail->qp)
		ib_modify_qp(rail->qp, &attr, IB_QP_STATE);
}

int twr_rail_post(struct twr_mod_rail *rail, const struct twr_wr *chain, unsigned int count)
{
	struct ib_rdma_wr wrs[TWR_ENG_CHAIN];
	struct ib_sge sges[TWR_ENG_CHAIN];

	for (unsigned int i = 0; i < count; i++) {
		const struct twr_wr *wr = &chain[i];
		bool inlined = wr->op != TWR_WR_WRITE, last = i + 1 == count;

		/* An inline request's address is a kernel pointer, which the driver copies from. */
		sges[i] = (struct ib_sge){
			.addr = inlined ? (uintptr_t)wr->bytes : wr->address,
			.length = wr->length,
			.lkey = wr->lkey,
		};
		wrs[i] = (struct ib_rdma_wr){
			.wr.next = last ? NULL : &wrs[i + 1].wr,
			.wr.sg_list = &sges[i],
			.wr.num_sge = wr->length ? 1 : 0,
			.wr.opcode = wr->op == TWR_WR_SEND_INLINE ? IB_WR_SEND : IB_WR_RDMA_WRITE,
			.wr.send_flags = (inlined && wr->length ? IB_SEND_INLINE : 0) |
					 (last ? IB_SEND_SIGNALED : 0),
			.remote_addr = wr->remote,
			.rkey = wr->rkey,
		};
	}
	return ib_post_send(rail->qp, &wrs[0].wr, NULL);
}

int twr_rail_poll(struct twr_mod_rail *rail)
{
	int count = ib_poll_cq(rail->send_cq, TWR_ENG_POLL_BATCH, rail->completions);

	for (int i = 0; i < count; i++) {
		enum ib_wc_status status = rail->completions[i].status;

		if (unlikely(status != IB_WC_SUCCESS)) {
			pr_warn_ratelimited("%s: %s\n", rail->qp->device->name,
					    ib_wc_status_msg(status));
			return status == IB_WC_RETRY_EXC_ERR ? -ETIMEDOUT : -EIO;
		}
	}
	return count;
}
